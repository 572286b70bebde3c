package cgroup

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// Pids lists the processes in the cgroup at dir and in every cgroup below it. A
// cgroup that does not exist has none. On v2, a process outside the caller's pid
// namespace is listed as 0; v1 leaves it out.
func Pids(dir string) ([]int, error) {
	pids, err := appendPids(nil, dir)
	if err != nil {
		return nil, fmt.Errorf("list the processes of cgroup %s: %w", dir, err)
	}
	return pids, nil
}

func appendPids(pids []int, dir string) ([]int, error) {
	var stat unix.Stat_t
	if err := unix.Stat(dir, &stat); err != nil {
		return pids, unlessRemoved(err)
	}
	var buf [512]byte
	text, err := readFile(buf[:0], dir+"/cgroup.procs")
	// A threaded cgroup refuses the read; its processes are listed in its parent.
	if unlessRemoved(err) != nil && !errors.Is(err, unix.EOPNOTSUPP) {
		return nil, err
	}
	for field := range bytes.FieldsSeq(text) {
		pid, err := strconv.Atoi(string(field))
		if err != nil {
			return nil, err
		}
		pids = append(pids, pid)
	}
	// Two links mean no subdirectory, which spares listing some 80 control files.
	if stat.Nlink == 2 {
		return pids, nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return pids, unlessRemoved(err)
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		if pids, err = appendPids(pids, filepath.Join(dir, entry.Name())); err != nil {
			return nil, err
		}
	}
	return pids, nil
}

// readFile appends a file to buf. os.ReadFile would add each control file to the
// runtime's poller and take it out again, which doubles the system calls of a sweep.
func readFile(buf []byte, name string) ([]byte, error) {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }()
	for {
		buf = slices.Grow(buf, 256)
		n, err := unix.Read(fd, buf[len(buf):cap(buf)])
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return nil, err
		case n == 0:
			return buf, nil
		default:
			buf = buf[:len(buf)+n]
		}
	}
}

// unlessRemoved drops the errors of a cgroup that was removed before or during a read.
func unlessRemoved(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) {
		return nil
	}
	return err
}
