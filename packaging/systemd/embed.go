// Package systemd holds lastout's unit files. The deb and the rpm ship the same
// files that it embeds.
package systemd

import (
	"embed"
	"io/fs"
)

//go:embed *.service *.socket *.target *.timer *.scope.d
var units embed.FS

// Units returns the units and drop-ins, laid out as in a systemd unit directory.
func Units() fs.FS { return units }
