// Package unitfile reads systemd units from disk as systemd would, for when it
// is not running or has yet to start them.
package unitfile

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing/iotest"

	"github.com/coreos/go-systemd/v22/unit"

	"github.com/lastout/lastout/internal/rootfs"
)

// dirs are the places for units, the strongest first.
var dirs = []string{
	"/etc/systemd/system.control", "/run/systemd/system.control", "/etc/systemd/system", "/run/systemd/system",
	"/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system",
}

// Unit holds the values of each setting, keyed like "Service.ExecStart", from a
// unit's file and its drop-ins. An empty assignment clears the earlier ones.
type Unit map[string][]string

// Find returns the path of a unit's file, or "" if it is missing or masked.
func Find(root rootfs.Root, name string) string {
	for _, dir := range dirs {
		if file := path.Join(dir, name); root.Path(file) == root.Path(os.DevNull) {
			return ""
		} else if root.Exists(file) {
			return file
		}
	}
	return ""
}

// Load reads a unit. It returns nil if there is none.
func Load(root rootfs.Root, name string) (Unit, error) {
	main := Find(root, name)
	if main == "" {
		return nil, nil
	}
	dropIns, err := DropIns(root, dirs, name)
	if err != nil {
		return nil, fmt.Errorf("read the drop-ins of %s: %w", name, err)
	}
	u := Unit{}
	for _, file := range append([]string{main}, dropIns...) {
		text, err := root.ReadFile(file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("read %s: %w", name, err)
		}
		u.Add(string(text))
	}
	return u, nil
}

// DropIns lists the files in each dir's name.d, in the order in which they apply.
// Of files with one name, the earliest directory's hides the others. After an
// error, the list has the files of the directories that could be read.
func DropIns(root rootfs.Root, dirs []string, name string) (files []string, failed error) {
	byName := map[string]string{}
	for _, dir := range slices.Backward(dirs) {
		dir = path.Join(dir, name+".d")
		entries, err := os.ReadDir(root.Path(dir))
		if !errors.Is(err, fs.ErrNotExist) {
			failed = errors.Join(failed, err)
		}
		for _, e := range entries {
			if !e.IsDir() && path.Ext(e.Name()) == ".conf" && e.Name()[0] != '.' {
				byName[e.Name()] = path.Join(dir, e.Name())
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		files = append(files, byName[name])
	}
	return files, failed
}

// systemd skips comments, also inside a continued line, and lines without "=".
// The library takes the first for part of the value and stops at the second.
var (
	comment      = regexp.MustCompile(`(?m)^[ \t]*[#;].*\n`)
	continuation = regexp.MustCompile(`\\\r?\n`)
	stray        = regexp.MustCompile(`(?m)^[ \t]*[^\s\[=][^=\n]*$`)
)

// Options returns the assignments in a file of systemd's syntax. Like systemd,
// it reads no further than a broken section header.
func Options(text string) []*unit.UnitOption {
	text = comment.ReplaceAllString(strings.TrimPrefix(text, "\ufeff")+"\n", "")
	text = stray.ReplaceAllString(continuation.ReplaceAllString(text, " "), "")
	// The library refuses a line once it has buffered 2,048 bytes of it. systemd
	// takes 1 MiB, and a kubelet's command can be long, so nothing is read ahead.
	options, _ := unit.DeserializeOptions(iotest.OneByteReader(strings.NewReader(text)))
	return options
}

// Add applies the text of one more file.
func (u Unit) Add(text string) {
	for _, o := range Options(text) {
		if key := o.Section + "." + o.Name; o.Value == "" {
			delete(u, key)
		} else {
			u[key] = append(u[key], o.Value)
		}
	}
}

// Lists reports whether any of the given list settings names the unit other.
func (u Unit) Lists(other string, keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool {
		return slices.Contains(strings.Fields(strings.Join(u[key], " ")), other)
	})
}

// Command returns the arguments that the service would be started with now.
// Environment files that are missing count as empty: installers write them
// just before the first start.
func (u Unit) Command(root rootfs.Root) ([]string, error) {
	commands := u["Service.ExecStart"]
	if len(commands) != 1 {
		return nil, fmt.Errorf("the unit has %d ExecStart= commands instead of one", len(commands))
	}
	env := map[string]string{}
	for _, line := range u["Service.Environment"] {
		for _, word := range Split(line) {
			name, value, _ := strings.Cut(word, "=")
			env[name] = value
		}
	}
	for _, file := range u["Service.EnvironmentFile"] {
		text, err := root.ReadFile(strings.TrimPrefix(file, "-"))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("read the unit's environment: %w", err)
		}
		maps.Copy(env, ParseEnv(string(text)))
	}
	return expand(Split(strings.TrimLeft(commands[0], "-+!")), env), nil
}
