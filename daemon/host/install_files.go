package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/lastout/lastout/daemon/host/internal/rootfs"
	units "github.com/lastout/lastout/packaging/systemd"
)

const (
	installUnitDir = "/etc/systemd/system"
	installLink    = installUnitDir + "/multi-user.target.wants/" + gateDaemonUnit
	// installMark begins every unit that Install writes, and is followed by the
	// directory. Later versions find their predecessor by it, so it never changes.
	installMark = "# Written by lastout's chart, for the binary in "

	installedBinary = "lastout"
	installedConfig = "config.yaml"
	packagedBinary  = "/usr/bin/lastout"
)

// installFile is the wanted content of one of the host's paths. Nil data is no file.
type installFile struct {
	path string
	data []byte
	mode fs.FileMode
}

// installFiles lists an installation. lastout.service is first, so that one which
// was interrupted is found and finished.
func installFiles(opts InstallOptions) ([]installFile, error) {
	binary, config := path.Join(opts.Dir, installedBinary), path.Join(opts.Dir, installedConfig)
	var files []installFile
	err := fs.WalkDir(units.Units(), ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		data, err := fs.ReadFile(units.Units(), name)
		text := string(data)
		if strings.Contains(text, packagedBinary) {
			text = strings.NewReplacer(packagedBinary, binary, "[Service]\n", "[Service]\nEnvironment=LASTOUT_CONFIG="+config+"\n").Replace(text)
		}
		at := len(files)
		if name == gateDaemonUnit {
			at = 0
		}
		files = slices.Insert(files, at, installFile{path.Join(installUnitDir, name), []byte(installMark + opts.Dir + "\n\n" + text), 0o644})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the embedded units: %w", err)
	}
	return append(files, installFile{config, append([]byte{}, opts.Config...), 0o644}, installFile{binary, opts.Binary, 0o755}), nil
}

// unitRemoval removes the marked units, whichever version wrote them, and
// lastout.service last.
func (h *Host) unitRemoval() []installFile {
	dir := os.DirFS(rootfs.Root(h.root).Path(installUnitDir))
	var files []installFile
	for _, pattern := range []string{"*.scope.d/lastout.conf", "lastout-*", gateDaemonUnit} {
		names, _ := fs.Glob(dir, pattern) // the patterns are valid
		for _, name := range names {
			if text, _ := fs.ReadFile(dir, name); bytes.HasPrefix(text, []byte(installMark)) {
				files = append(files, installFile{path: path.Join(installUnitDir, name)})
			}
		}
	}
	return files
}

// dirRemoval names the files, since the directory may hold others'.
func dirRemoval(dir string) []installFile {
	return []installFile{{path: path.Join(dir, installedConfig)}, {path: path.Join(dir, installedBinary)}}
}

func (h *Host) installSteps(files []installFile) []gateStep {
	var steps []gateStep
	for _, f := range files {
		verb := "write "
		if f.data == nil {
			verb = "remove "
		}
		steps = append(steps, gateStep{verb + f.path, func(context.Context) error { return h.applyInstallFile(f) }})
	}
	return steps
}

func (h *Host) applyInstallFile(f installFile) error {
	p := h.installPath(f.path)
	dir := filepath.Dir(p)
	if f.data == nil {
		if err := os.Remove(p); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if strings.HasSuffix(dir, ".scope.d") || filepath.Base(dir) == "lastout" {
			_ = os.Remove(dir) // fails, as it should, while anything is in it
		}
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return renameio.WriteFile(p, f.data, f.mode, renameio.WithTempDir(dir), renameio.WithStaticPermissions(f.mode))
}

// linkDaemon makes the unit file start at boot.
func (h *Host) linkDaemon(unit string) error {
	link := h.installPath(installLink)
	if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
		return err
	}
	return renameio.Symlink(unit, link)
}

// installPath resolves all of a path but its last element, which may be a link of ours.
func (h *Host) installPath(p string) string {
	return filepath.Join(rootfs.Root(h.root).Path(path.Dir(p)), path.Base(p))
}
