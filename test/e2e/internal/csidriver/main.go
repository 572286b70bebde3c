//go:build e2e

// Csidriver is the smallest CSI node driver that a kubelet accepts. Mounts, unmounts and its own stop go into
// the probes' record.
//
//	csidriver DRIVER_NAME RECORD_PREFIX
//
// A volume's handle says what it is. "disk:FILE" is the filesystem in that image, staged on a loop device, and
// "bind:DIRECTORY" is a filesystem that a server has mounted there. Any other is a tmpfs.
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
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/lastout/lastout/test/e2e/internal/record"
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
	if err != nil && status.Code(err) != codes.Unimplemented {
		err = errors.Join(err, d.record("volume", fmt.Sprintf("failed %s %q", method, err)))
	}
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
	case "/pluginregistration.Registration/NotifyRegistrationStatus":
		return nil, nil
	case "/csi.v1.Node/NodeGetCapabilities":
		const stageUnstage = "\x08\x01" // field 1, with the number 1
		return encode(string(encode(stageUnstage))), nil
	case "/csi.v1.Node/NodeStageVolume":
		return nil, stage(field(request, 1), field(request, 3))
	case "/csi.v1.Node/NodeUnstageVolume":
		return nil, unmount(field(request, 2))
	case "/csi.v1.Node/NodePublishVolume":
		return nil, d.publish(field(request, 1), field(request, 3), field(request, 4))
	case "/csi.v1.Node/NodeUnpublishVolume":
		return nil, d.unpublish(field(request, 2))
	}
	return nil, status.Error(codes.Unimplemented, method)
}

func stage(handle, staging string) error {
	image, ok := strings.CutPrefix(handle, "disk:")
	if !ok || mounted(staging) {
		return nil
	}
	if err := awaitServer(filepath.Dir(image)); err != nil {
		return err
	}
	if out, err := exec.Command("/bin/mount", "-t", "ext4", "-o", "loop", image, staging).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

func (d driver) publish(handle, staging, target string) error {
	if mounted(target) {
		return nil
	}
	err := os.MkdirAll(target, 0o755)
	switch kind, path, _ := strings.Cut(handle, ":"); {
	case err != nil:
	case kind == "disk":
		err = unix.Mount(staging, target, "", unix.MS_BIND, "")
	case kind == "bind":
		if err = awaitServer(path); err == nil {
			err = unix.Mount(path, target, "", unix.MS_BIND, "")
		}
	default:
		err = unix.Mount("tmpfs", target, "tmpfs", 0, "")
	}
	if err != nil {
		return err
	}
	return d.record("volume", "mount")
}

func (d driver) unpublish(target string) error {
	time.Sleep(2 * time.Second) // as a real volume would take, so that not waiting for it shows
	if err := unmount(target); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(target), d.record("volume", "unmount"))
}

func unmount(target string) error {
	if err := unix.Unmount(target, 0); !errors.Is(err, unix.EINVAL) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func mounted(path string) bool {
	is, _ := mountinfo.Mounted(path) // an error is a mount that is missing, or whose server is
	return is
}

// awaitServer waits within the call, which is quicker than the kubelet's back-off.
func awaitServer(dir string) error {
	for range 100 {
		if _, err := os.ReadDir(dir); err == nil && mounted(dir) {
			return nil
		}
		time.Sleep(time.Second)
	}
	return fmt.Errorf("nothing serves %s", dir)
}

func (d driver) record(name, kind string) error { return record.Append(d.prefix+"/"+name, kind) }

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
