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
	"slices"
	"strings"

	"github.com/lastout/lastout/daemon/host/internal/rootfs"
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
		if file := path.Join(dir, name); root.Resolve(file) == os.DevNull {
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
	dropIns := map[string]string{}
	for _, dir := range slices.Backward(dirs) {
		dir = path.Join(dir, name+".d")
		entries, err := os.ReadDir(root.Path(dir))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("read the drop-ins of %s: %w", name, err)
		}
		for _, e := range entries {
			if strings.HasSuffix(e.Name(), ".conf") && e.Name()[0] != '.' {
				dropIns[e.Name()] = path.Join(dir, e.Name())
			}
		}
	}
	files := []string{main}
	for _, name := range slices.Sorted(maps.Keys(dropIns)) {
		files = append(files, dropIns[name])
	}
	u := Unit{}
	for _, file := range files {
		text, err := root.ReadFile(file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("read %s: %w", name, err)
		}
		u.Add(string(text))
	}
	return u, nil
}

// Add applies the text of one more file.
func (u Unit) Add(text string) {
	var section, pending string
	for line := range strings.Lines(text + "\n\n") {
		line = strings.TrimRight(line, "\r\n")
		if t := strings.TrimSpace(line); strings.HasPrefix(t, "#") || strings.HasPrefix(t, ";") {
			continue
		}
		if head, continued := strings.CutSuffix(line, `\`); continued {
			pending += head + " "
			continue
		}
		line, pending = strings.TrimSpace(pending+line), ""
		if strings.HasPrefix(line, "[") {
			section = strings.Trim(line, "[]")
		} else if key, value, ok := strings.Cut(line, "="); ok {
			key, value = section+"."+strings.TrimSpace(key), strings.TrimSpace(value)
			if value == "" {
				delete(u, key)
			} else {
				u[key] = append(u[key], value)
			}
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
