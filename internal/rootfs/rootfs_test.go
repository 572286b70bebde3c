package rootfs

import (
	"errors"
	"path/filepath"
	"syscall"
	"testing"
)

func TestLinksStayUnderTheRoot(t *testing.T) {
	dir := t.TempDir()
	for _, f := range []File{
		{Path: "/run/pki/cert.pem", Data: []byte("host")},
		{Path: "/var/run", Link: "/run"},
		{Path: "/etc/current.pem", Link: "../../../var/run/pki/cert.pem"},
		{Path: "/loop", Link: "loop"},
	} {
		if err := Root(dir).Apply(f); err != nil || !Root(dir).Has(f) {
			t.Fatalf("%s: not applied: %v", f, err)
		}
	}
	t.Chdir(dir)
	for _, root := range []Root{Root(dir), Root("../" + filepath.Base(dir))} {
		if text, err := root.ReadFile("/etc/current.pem"); string(text) != "host" {
			t.Errorf("under %s: got %q, %v", root, text, err)
		}
		if _, err := root.ReadFile("/loop"); !errors.Is(err, syscall.ELOOP) {
			t.Errorf("a loop under %s: got %v", root, err)
		}
	}
}
