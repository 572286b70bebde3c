package host

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestAManifestCountsAsChangedThoughItsCopyKeptAnOldDate(t *testing.T) {
	root, before, old := t.TempDir(), time.Now().Add(-time.Second), time.Unix(1000, 0)
	file := filepath.Join(root, "web.yaml")
	if err := errors.Join(os.WriteFile(file, nil, 0o600), os.Chtimes(file, old, old), os.Chtimes(root, old, old)); err != nil {
		t.Fatal(err)
	}
	h := New(root, slog.New(slog.DiscardHandler))
	for path, changed := range map[string]bool{"/": true, "/web.yaml": true, "/missing": false, "": false} {
		if got := h.ManifestsChanged(path); got.After(before) != changed {
			t.Errorf("%q changed at %v", path, got)
		}
	}
}
