//go:build e2e

// Fuseserver stands in for a storage server: it serves a directory through FUSE, so that
// nothing can be written there once it has gone.
//
//	fuseserver RECORD_NAME DIRECTORY MOUNT_POINT [EXIT_CODE]
//
// It records start, term and exit as a probe does, "closed" when a file is closed, and
// "unmounted" when its last mount has gone, which ends it. With an exit code it is a
// mount pod: it ignores SIGTERM, and exits with that code when it is unmounted.
// While DIRECTORY has a file named hang, writes are not answered.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/lastout/lastout/test/e2e/internal/record"
)

type server struct {
	fuse.RawFileSystem
	name, dir string
}

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: fuseserver RECORD_NAME DIRECTORY MOUNT_POINT [EXIT_CODE]")
	}
	s := server{name: os.Args[1], dir: os.Args[2]}
	mountPod, code := len(os.Args) > 4, 1
	if mountPod {
		var err error
		if code, err = strconv.Atoi(os.Args[4]); err != nil {
			log.Fatal(err)
		}
	}
	stop, unmounted := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(stop, unix.SIGTERM)
	mounted, err := s.mount(os.Args[3])
	if err != nil {
		s.record(fmt.Sprintf("failed %q", err))
		log.Fatal(err)
	}
	go func() {
		mounted.Serve()
		close(unmounted)
	}()
	s.record("start")
	for {
		select {
		case <-unmounted:
			s.record("unmounted")
			s.record("exit")
			os.Exit(code)
		case <-stop:
			if s.record("term"); !mountPod {
				s.record("exit")
				return
			}
		}
	}
}

func (s server) mount(point string) (*fuse.Server, error) {
	_ = unix.Unmount(point, unix.MNT_DETACH) // an earlier instance may have left its mount
	root, err := fs.NewLoopbackRoot(s.dir)
	if err := errors.Join(err, os.MkdirAll(point, 0o755)); err != nil {
		return nil, err
	}
	s.RawFileSystem = fs.NewNodeFS(root, &fs.Options{})
	return fuse.NewServer(s, point, &fuse.MountOptions{DirectMountStrict: true, AllowOther: true, Name: "e2e"})
}

func (s server) Writev(cancel <-chan struct{}, in *fuse.WriteIn, data [][]byte) (uint32, fuse.Status) {
	for unix.Access(filepath.Join(s.dir, "hang"), unix.F_OK) == nil {
		time.Sleep(time.Second)
	}
	return s.RawFileSystem.Writev(cancel, in, data)
}

func (s server) Release(cancel <-chan struct{}, in *fuse.ReleaseIn) {
	s.RawFileSystem.Release(cancel, in)
	s.record("closed")
}

func (s server) record(kind string) {
	if err := record.Append(s.name, kind); err != nil {
		log.Fatal(err)
	}
}
