package cgroup

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// dirs maps a cgroupsPath to its directory, or to "" if it is refused.
var dirs = map[string]string{
	"kubepods-burstable-pod1_2.slice:cri-containerd:abc": "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1_2.slice/cri-containerd-abc.scope",
	"kubepods-pod1.slice:crio:abc":                       "kubepods.slice/kubepods-pod1.slice/crio-abc.scope",
	":crio:abc":                                          "system.slice/crio-abc.scope",
	"-.slice:crio:abc":                                   "crio-abc.scope",
	"/kubepods/burstable/pod1/abc":                       "kubepods/burstable/pod1/abc",
	"/kubepods//pod1/abc/":                               "kubepods/pod1/abc",

	"": "", "/": "", "/.": "", "//etc": "", "/a/../b": "", "/../b": "", "relative/abc": "",
	"a--b.slice:crio:abc": "", "a.slice:crio:": "", "a.slice:crio:../x": "", "a:crio:abc": "",
	strings.Repeat("a-", maxPath) + "a.slice:crio:abc": "",
}

func TestDir(t *testing.T) {
	for in, want := range dirs {
		if got, err := Dir(in); got != want || (err != nil) != (want == "") {
			t.Errorf("Dir(%.80q) = %q, %v; want %q", in, got, err, want)
		}
	}
}

func FuzzDir(f *testing.F) {
	for in := range dirs {
		f.Add(in)
	}
	f.Fuzz(func(t *testing.T, in string) {
		dir, err := Dir(in)
		if err == nil && filepath.Join("/root", dir) != "/root/"+dir {
			t.Errorf("Dir(%q) = %q, which is not a clean path below the root", in, dir)
		}
	})
}

func TestNames(t *testing.T) {
	for membership, want := range map[string]bool{
		"0::/kubepods.slice/cri-containerd-abc.scope\n":         true,
		"0::/../../pod1.slice/crio-abc.scope/container\n":       true,
		"5:cpu,cpuacct:/\n4:memory:/kubepods/pod1/abc\n0::/\n":  true,
		"0::/kubepods.slice/pod1.slice/crio-conmon-abc.scope\n": false,
		"0::/kubepods.slice/cri-containerd-def.scope\n":         false,
		"1:name=abc:/\n": false,
	} {
		if got := Names([]byte(membership), "abc"); got != want {
			t.Errorf("Names(%q) = %t", membership, got)
		}
	}
	if Names([]byte("0::/a\n"), "") {
		t.Error("an empty id matched")
	}
}

func tree(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, text := range files {
		name = filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestHierarchy(t *testing.T) {
	v2 := tree(t, map[string]string{"cgroup.controllers": "", "memory/cgroup.procs": ""})
	if got := Hierarchy(v2); got != v2 {
		t.Errorf("on v2: %s", got)
	}
	v1 := tree(t, map[string]string{"unified/cgroup.controllers": "", "memory/cgroup.procs": ""})
	if got := Hierarchy(v1); got != filepath.Join(v1, "memory") {
		t.Errorf("on v1: %s", got)
	}
}

func TestPidsWalksTheSubtree(t *testing.T) {
	root := tree(t, map[string]string{
		"c/cgroup.procs": "1\n2\n", "c/exec/cgroup.procs": "", "c/exec/deep/cgroup.procs": "3\n",
		"other/cgroup.procs": strings.Repeat("12345\n", 1000),
	})
	got, err := Pids(filepath.Join(root, "c"))
	if diff := cmp.Diff([]int{1, 2, 3}, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
	if got, err := Pids(filepath.Join(root, "other")); len(got) != 1000 || err != nil {
		t.Errorf("a long list gave %d pids, %v", len(got), err)
	}
	if got, err := Pids(filepath.Join(root, "removed")); got != nil || err != nil {
		t.Errorf("a removed cgroup gave %v, %v", got, err)
	}
}
