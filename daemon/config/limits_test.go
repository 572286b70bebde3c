package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOversizedFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "c.yaml")
	t.Setenv("LASTOUT_CONFIG", path)
	for name, tt := range map[string]struct{ text, want string }{
		"long":       {"namespaces.include:\n" + strings.Repeat("- a\n", 1<<18), "larger than 1 MiB"},
		"dense":      {"namespaces.include: [" + strings.Repeat("a,", 100_000) + "]", "more than 100000 keys and list items"},
		"a long key": {"node.waves: [&a {? " + strings.Repeat("k", 1<<16) + "}" + strings.Repeat(",*a", 100) + "]", "more than 100000 values"},
		"respelt":    {strings.Repeat("node.grace: 30\nnode.grace: 30s\n", maxRespelt), "remove one of the two"},
	} {
		if err := os.WriteFile(path, []byte(tt.text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := (Source{}).Load(); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s: got %v, want %s", name, err, tt.want)
		}
	}
}

func TestALargeCatalogueLoads(t *testing.T) {
	var text strings.Builder
	text.WriteString("sidecars:\n  catalogue:\n  - {name: first, class: mesh, markers: &markers [example.com/injected=true]}\n")
	for i := range 5000 {
		fmt.Fprintf(&text, "  - {name: proxy-%d, class: mesh, markers: *markers}\n", i)
	}
	if got := parse(t, text.String()).Sidecars.Catalogue; len(got) != 5001 || len(got[5000].Markers) != 1 {
		t.Errorf("got %d entries", len(got))
	}
}
