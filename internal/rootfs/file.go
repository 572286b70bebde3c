package rootfs

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

// File is the wanted state of one of the host's paths: a file with Data, a
// symbolic link to Link or, if Data is nil and Link is empty, nothing.
type File struct {
	Path string
	Data []byte
	Link string
	// Mode is 0644 if it is not set.
	Mode fs.FileMode
	// OwnDir makes a removal take the directory too, if that is then empty. An
	// empty drop-in directory always goes.
	OwnDir bool
}

func (f File) mode() fs.FileMode { return cmp.Or(f.Mode, 0o644) }

// String says what Apply does.
func (f File) String() string {
	switch {
	case f.Link != "":
		return "link " + f.Path
	case f.Data == nil:
		return "remove " + f.Path
	}
	return "write " + f.Path
}

// Has reports whether the path is already as wanted.
func (r Root) Has(f File) bool {
	p := r.LinkPath(f.Path)
	info, err := os.Lstat(p)
	switch {
	case f.Link != "":
		target, _ := os.Readlink(p)
		return r.Path(target) == r.Path(f.Link)
	case f.Data == nil:
		return errors.Is(err, fs.ErrNotExist)
	}
	data, _ := os.ReadFile(p)
	return err == nil && info.Mode() == f.mode() && bytes.Equal(data, f.Data)
}

// Apply brings the path to the wanted state, atomically.
func (r Root) Apply(f File) error {
	p := r.LinkPath(f.Path)
	dir := filepath.Dir(p)
	if f.Link == "" && f.Data == nil {
		if err := os.Remove(p); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if f.OwnDir || strings.HasSuffix(dir, ".d") {
			_ = os.Remove(dir) // fails, as it should, while anything is in it
		}
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if f.Link != "" {
		return renameio.Symlink(f.Link, p)
	}
	return renameio.WriteFile(p, f.Data, f.mode(), renameio.WithTempDir(dir), renameio.WithStaticPermissions(f.mode()))
}
