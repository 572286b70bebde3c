// Package rootfs reads a host's files through a root directory. Unlike a plain
// join, it follows absolute symbolic links as the host would.
package rootfs

import (
	"os"
	"path/filepath"
	"strings"
)

// maxLinks is the kernel's limit on links in one lookup.
const maxLinks = 40

// Root is the directory where the host's "/" is found.
type Root string

// Resolve returns the host's path p without symbolic links, as far as it exists.
func (r Root) Resolve(p string) string {
	done, rest := "/", strings.Split(p, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(done, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(filepath.Join(string(r), next))
		if err != nil || links == maxLinks {
			done = next
			continue
		}
		links++
		if filepath.IsAbs(target) {
			done = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return done
}

// Path returns where this process can open the host's path p.
func (r Root) Path(p string) string { return filepath.Join(string(r), r.Resolve(p)) }

// ReadFile returns the content of the host's file p.
func (r Root) ReadFile(p string) ([]byte, error) { return os.ReadFile(r.Path(p)) }

// Exists reports whether the host's path p leads anywhere.
func (r Root) Exists(p string) bool {
	_, err := os.Stat(r.Path(p))
	return err == nil
}
