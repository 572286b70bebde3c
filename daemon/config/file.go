package config

import "time"

// file is a [Config] as the file spells it. The two differ in the jobs section,
// whose Go type is released as a plain [Switch].
type file struct {
	Rest plain `yaml:",inline"`
	Jobs struct {
		Enabled bool          `yaml:"enabled"`
		Settle  time.Duration `yaml:"settle"`
	} `yaml:"jobs"`
}

// plain is a Config without its methods.
type plain Config

func (c Config) file() file {
	f := file{Rest: plain(c)}
	f.Jobs.Enabled, f.Jobs.Settle = c.Jobs.Enabled, c.JobSettle
	return f
}

func (f file) config() Config {
	c := Config(f.Rest)
	c.Jobs.Enabled, c.JobSettle = f.Jobs.Enabled, f.Jobs.Settle
	return c
}

// MarshalYAML returns the config's keys and values.
func (c Config) MarshalYAML() (any, error) { return c.file(), nil }
