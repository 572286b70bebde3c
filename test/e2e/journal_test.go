//go:build e2e

package e2e

import (
	"strings"
	"time"

	"github.com/lastout/lastout/test/e2e/internal/vm"
)

// journal returns what the units that match a pattern have logged, and systemd about them.
type journal func(units string) string

func (e env) journalFromNow() journal {
	e.Helper()
	since := e.sh("echo $EPOCHREALTIME")
	return func(units string) string {
		// The second unit keeps journalctl from failing when the pattern matches none.
		return e.sh("journalctl -q -o cat --since @" + since + " -u " + vm.Quote(units) + " -u none.service")
	}
}

func (e env) awaitLine(read journal, units, text string) {
	e.Helper()
	e.eventually(units+" to log "+text, func() error {
		lines := read(units)
		if strings.Contains(lines, text) {
			return nil
		}
		time.Sleep(time.Second) // asking takes the node's time
		return unless(false, "it has logged:\n%s", lines)
	})
}
