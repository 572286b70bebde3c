//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
)

// standIn is where containers find the program in internal/standin.
const standIn = "/e2e/standin"

// pushProgram builds the command in internal/NAME, and puts it on the node as /e2e/NAME unless it is there.
func (e env) pushProgram(name string) {
	e.Helper()
	if e.sh("find /e2e -maxdepth 1 -name "+name) != "" {
		return
	}
	binary := filepath.Join(e.TempDir(), name)
	build := exec.Command("go", "build", "-tags", "e2e", "-ldflags", "-s -w", "-o", binary, "./internal/"+name)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		e.Fatalf("build %s: %v\n%s", name, err, out)
	}
	e.must(e.node.Push(binary, "/e2e/"+name))
}
