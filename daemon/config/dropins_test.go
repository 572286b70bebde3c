package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// inTree makes a directory with these files the current one, and its config.yaml the config.
func inTree(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	t.Setenv("LASTOUT_CONFIG", "config.yaml")
	for name, text := range files {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestALaterFileWins(t *testing.T) {
	inTree(t, map[string]string{
		"config.yaml":          "mode: observe\nnode: {grace: 1m, evict: true}\nnamespaces: {include: [a], exclude: [b, c]}",
		"config.d/10-a.yaml":   "node.grace: 2m\nnamespaces.exclude: [d]\nlog.level: warn",
		"config.d/9-b.yaml":    "\xff\xfen\x00o\x00d\x00e\x00.\x00g\x00r\x00a\x00c\x00e\x00:\x00 \x003\x00m\x00",
		"config.d/c.yaml":      "namespaces: {include: [], exclude: }",
		"config.d/empty.yaml":  "",
		"config.d/.#c.yaml":    "not read",
		"config.d/c.yaml.orig": "not read",
	})
	t.Setenv("LASTOUT_LOG_LEVEL", "debug")
	got, err := Source{}.Load()
	if err != nil {
		t.Fatal(err)
	}
	want := parse(t, "mode: observe\nnode: {grace: 3m, evict: true}\nnamespaces.exclude: [d]")
	if diff := cmp.Diff(want, got); diff != "" || got.Log.Level != "debug" {
		t.Errorf("level %s (-want +got):\n%s", got.Log.Level, diff)
	}
}

func TestADropInsMistakeNamesIt(t *testing.T) {
	many := map[string]string{}
	for i := range maxDropIns + 1 {
		many[fmt.Sprintf("config.d/%d.yaml", i)] = ""
	}
	half := strings.Repeat(" ", 1<<19+1)
	for want, files := range map[string]map[string]string{
		"config.d/a.yaml: node.grace: ":                  {"config.yaml": "node.grace: 1m", "config.d/a.yaml": "node.grace: soon", "config.d/b.yaml": "mode: observe"},
		"config.yaml: node.grace: 1s is out of range":    {"config.yaml": "node.grace: 1s", "config.d/a.yaml": "node.evict: true"},
		"config.d/a.yaml: node.waves[0].share: ":         {"config.d/a.yaml": "node.waves: [{name: a, share: most}]"},
		`config.d/a.yaml: "mood": unknown key`:           {"config.d/a.yaml": "mood: observe", "config.d/b.yaml": "mode: observe"},
		"config.d/a.yaml: mode: an earlier line":         {"config.yaml": "mode: observe", "config.d/a.yaml": "mode: observe\nmode: enforce"},
		"config.d/a.yaml: line 1: ":                      {"config.d/a.yaml": "mode: [observe"},
		"config.d/a.yml: only *.yaml is read":            {"config.d/a.yml": "mode: observe"},
		"config.d/a.yaml: not a regular file":            {"config.d/a.yaml/b.yaml": ""},
		"config.d: not a directory":                      {"config.d": "mode: observe"},
		"config.d: there are more than 32 files":         many,
		"config.d/a.yaml: with this file the config is ": {"config.yaml": half, "config.d/a.yaml": half},
	} {
		if _, given := files["config.yaml"]; !given {
			files["config.yaml"] = ""
		}
		inTree(t, files)
		if _, err := (Source{}).Load(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAPipeAmongTheDropInsDoesNotBlock(t *testing.T) {
	inTree(t, map[string]string{"config.yaml": "", "config.d/a.yaml": ""})
	if err := syscall.Mkfifo("config.d/b.yaml", 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := (Source{}).Load(); err == nil || !strings.Contains(err.Error(), "b.yaml: not a regular file") {
		t.Errorf("got %v", err)
	}
}

// The sample is what a daemon stores as its last good config. Never change it: nodes have such files.
func TestAStoredBundleNeedsNoFiles(t *testing.T) {
	stored := []byte(contents(t, "testdata/bundle-1"))
	inTree(t, nil)
	if got := parse(t, string(stored)); got.Mode != Observe || got.Node.Grace != 2*time.Minute {
		t.Errorf("got %+v", got)
	}
	if got := (Source{}).Paths(stored); !slices.Equal(got, []string{DefaultPath, "/etc/lastout/config.d/site.yaml"}) {
		t.Errorf("got %q", got)
	}
}
