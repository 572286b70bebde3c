//go:build e2e

// Csidriver is the smallest CSI node driver that a kubelet accepts. Each volume is a tmpfs, and mounts, unmounts and
// its own stop go into the probes' record.
//
//	csidriver DRIVER_NAME RECORD_PREFIX
//
// Its few messages are encoded by hand, which keeps the CSI specification out of go.mod.
package main

import (
	"errors"
	"fmt"
	"io/fs"
	"log"
	"net"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"
)

type driver struct{ name, prefix string }

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: csidriver DRIVER_NAME RECORD_PREFIX")
	}
	if err := (driver{os.Args[1], os.Args[2]}).run(); err != nil {
		log.Fatal(err)
	}
}

func (d driver) run() error {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, unix.SIGTERM)
	socket := "/var/lib/kubelet/plugins_registry/" + d.name + ".sock"
	if err := os.RemoveAll(socket); err != nil {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	failed := make(chan error)
	go func() { failed <- grpc.NewServer(grpc.UnknownServiceHandler(d.handle)).Serve(listener) }()
	if err := d.record("driver", "start"); err != nil {
		return err
	}
	select {
	case err := <-failed:
		return err
	case <-stop:
		return errors.Join(d.record("driver", "term"), d.record("driver", "exit"))
	}
}

// handle carries each message as the unknown fields of an empty one.
func (d driver) handle(_ any, stream grpc.ServerStream) error {
	var request, response emptypb.Empty
	if err := stream.RecvMsg(&request); err != nil {
		return err
	}
	method, _ := grpc.MethodFromServerStream(stream)
	answer, err := d.answer(method, request.ProtoReflect().GetUnknown())
	if err != nil {
		return err
	}
	response.ProtoReflect().SetUnknown(answer)
	return stream.SendMsg(&response)
}

func (d driver) answer(method string, request []byte) ([]byte, error) {
	switch method {
	case "/pluginregistration.Registration/GetInfo":
		return encode("CSIPlugin", d.name, "", "1.0.0"), nil // type, name, endpoint (this one), version
	case "/csi.v1.Node/NodeGetInfo":
		return encode("node1"), nil
	case "/pluginregistration.Registration/NotifyRegistrationStatus", "/csi.v1.Node/NodeGetCapabilities":
		return nil, nil
	case "/csi.v1.Node/NodePublishVolume":
		return nil, d.mount(field(request, 4))
	case "/csi.v1.Node/NodeUnpublishVolume":
		return nil, d.unmount(field(request, 2))
	}
	return nil, status.Error(codes.Unimplemented, method)
}

func (d driver) mount(target string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", target, "tmpfs", 0, ""); err != nil {
		return err
	}
	return d.record("volume", "mount")
}

func (d driver) unmount(target string) error {
	time.Sleep(2 * time.Second) // as a real volume would take, so that not waiting for it shows
	err := unix.Unmount(target, 0)
	if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(os.RemoveAll(target), d.record("volume", "unmount"))
}

func (d driver) record(name, kind string) error {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &now); err != nil {
		return err
	}
	file, err := os.OpenFile("/e2e/events", os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "%.3f %s/%s %s\n", time.Duration(now.Nano()).Seconds(), d.prefix, name, kind)
	return errors.Join(err, file.Close())
}

// encode makes a message whose fields, numbered from 1, are these strings.
func encode(fields ...string) []byte {
	var message []byte
	for i, text := range fields {
		message = protowire.AppendString(protowire.AppendTag(message, protowire.Number(i+1), protowire.BytesType), text)
	}
	return message
}

// field returns a string field of a message, or "".
func field(message []byte, want protowire.Number) string {
	for {
		number, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return ""
		}
		if number == want {
			text, _ := protowire.ConsumeString(message[protowire.SizeTag(number):])
			return text
		}
		message = message[size:]
	}
}
