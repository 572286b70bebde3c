package daemon

import (
	"bytes"
	"time"

	"github.com/lastout/lastout/daemon/config"
	"github.com/lastout/lastout/daemon/control"
	"github.com/lastout/lastout/daemon/internal/store"
	"github.com/lastout/lastout/shutdown"
)

const lastGoodName = "last-good-config"

// settings are the operator's wishes. A value is replaced, never changed.
type settings struct {
	config.Config
	policy shutdown.Policy
	// atStart is the config whose keys that need a restart are in force.
	atStart *config.Config
	err     error
	paused  bool
	standby bool
}

// acts is false when the daemon is to do nothing at all.
func (s *settings) acts() bool { return !s.paused && !s.standby }

func (s *settings) enforcing() bool { return s.acts() && s.Mode == config.Enforce }

func (s *settings) mode() string {
	if s.paused {
		return "paused"
	}
	return string(s.Mode)
}

func (d *daemon) current() *settings { return d.settings.Load() }

// readConfig returns the config to run with, and the file that it came from. If
// the file is bad it returns why, with the last good config or else one that observes.
func readConfig(source ConfigSource, state *store.Dir) (cfg config.Config, file []byte, err error) {
	if file, err = source.Read(); err == nil {
		if cfg, err = source.Parse(file); err == nil {
			return cfg, file, nil
		}
	}
	if good, found, _ := store.Load[[]byte](state, lastGoodName); found {
		if cfg, goodErr := source.Parse(good); goodErr == nil {
			return cfg, good, err
		}
	}
	cfg, bareErr := source.Parse(nil)
	if bareErr != nil {
		cfg = config.Default()
	}
	cfg.Mode = config.Observe
	return cfg, nil, err
}

func (d *daemon) loadConfig() {
	cfg, file, err := readConfig(d.Config, d.state)
	if stored, found, _ := store.Load[[]byte](d.state, lastGoodName); err == nil && (!found || !bytes.Equal(stored, file)) {
		store.Save(d.state, lastGoodName, file)
	}
	d.changing.Lock()
	defer d.changing.Unlock()
	s := *d.current()
	if s.err = err; err == nil || s.atStart == nil {
		s.Config, s.policy = cfg, cfg.Policy()
	}
	if s.atStart == nil {
		s.atStart = &cfg
	}
	d.settings.Store(&s)
	d.metrics.Configure(s.Config)
	if d.Level != nil {
		d.Level.Set(s.LogLevel())
	}
}

// SetPaused is the off switch.
func (d *daemon) SetPaused(paused bool) error {
	d.changing.Lock()
	s := *d.current()
	s.paused = paused
	d.settings.Store(&s)
	d.changing.Unlock()
	d.applySettings()
	d.Log.Warn("mode changed", "mode", s.mode())
	// Last, so that the switch works on a full disk too, until the next restart.
	return control.SetPaused(d.StateDir, paused)
}

func (d *daemon) applySettings() {
	if s := d.current(); !s.acts() {
		d.stops.EditAll(func(t *shutdown.Termination, _ time.Time) { t.Driver = shutdown.Observer })
		if n := d.activeNode(); n != nil {
			n.abort()
		}
	}
	d.holdLock()
	d.pods.TouchAll()
	select {
	case d.survey <- struct{}{}:
	default:
	}
}

// holdLock takes or releases the logind lock, as things now stand.
func (d *daemon) holdLock() {
	d.changing.Lock()
	defer d.changing.Unlock()
	s := d.current()
	want := s.enforcing() && s.Node.Enabled
	if n := d.activeNode(); n != nil {
		want = s.acts() && !n.released.Load()
	}
	d.Logind.Hold(want)
}
