package host

import (
	"testing"

	"github.com/godbus/dbus/v5"
)

func TestExecFailsWithItsCommand(t *testing.T) {
	h, m := newBusManager(t)
	// As in systemd, the job of a command that fails is done all the same if the last field of ExecStart is set.
	run := func(unit, _ string, properties []busProperty, _ []busAux) (dbus.ObjectPath, *dbus.Error) {
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, p := range properties {
			if commands, ok := p.Value.Value().([][]any); ok && p.Name == "ExecStart" && commands[0][2] == false {
				m.results[unit] = "failed"
			}
		}
		return m.job(unit)
	}
	noError(t, m.conn.ExportMethodTable(map[string]any{"StartTransientUnit": run}, "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"))
	if err := h.Exec(t.Context(), "/dev/null", []string{"/bin/false"}); err == nil {
		t.Error("a failed command passed for one that worked")
	}
	m.wantCalls(t, execUnit)
}
