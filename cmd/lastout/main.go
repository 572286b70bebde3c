// Lastout stops a pod's apps first and its sidecars last. One binary is both the
// node daemon and its command line.
package main

import (
	"os"

	"github.com/lastout/lastout/cmd/lastout/internal/cli"
)

// version is set by the linker.
var version string

func main() {
	os.Exit(cli.Main(version))
}
