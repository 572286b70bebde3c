package gate

import (
	"fmt"

	"google.golang.org/grpc/mem"
)

// frame is one undecoded message, in the transport's own buffers. Whoever
// receives a frame frees it; sending one takes a reference of its own.
type frame struct{ data mem.BufferSlice }

func frameOf(b []byte) frame { return frame{mem.BufferSlice{mem.SliceBuffer(b)}} }

func (f *frame) free() {
	f.data.Free()
	f.data = nil
}

// rawCodec hands frames from one connection to the other without a copy.
type rawCodec struct{}

// Name is empty so that calls go out as plain "application/grpc", like the
// kubelet's. A name would be appended to that, and CRI-O, which also serves
// HTTP/1 on its socket, tells the two apart by the content type.
func (rawCodec) Name() string { return "" }

func (rawCodec) Marshal(v any) (mem.BufferSlice, error) {
	f, ok := v.(*frame)
	if !ok {
		return nil, fmt.Errorf("gate cannot send a %T", v)
	}
	f.data.Ref()
	return f.data, nil
}

func (rawCodec) Unmarshal(data mem.BufferSlice, v any) error {
	f, ok := v.(*frame)
	if !ok {
		return fmt.Errorf("gate cannot receive into a %T", v)
	}
	f.free()
	data.Ref()
	f.data = data
	return nil
}
