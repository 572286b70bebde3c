package shutdown

import (
	"strconv"
	"strings"
	"time"
)

// StopFlags is what a known sidecar's arguments say of how it takes its stop signal.
// The arguments themselves are not kept, since they may hold secrets.
type StopFlags struct {
	// Delay is a fixed wait between the signal and the exit, which DelayFlag sets.
	Delay     time.Duration `json:"delay,omitempty"`
	DelayFlag string        `json:"delayFlag,omitempty"`
	// DrainPort is the admin port of an Envoy that the program drains on the signal, or 0.
	DrainPort int `json:"drainPort,omitempty"`
}

const (
	sqlProxyDelayFlag = "--min-sigterm-delay"
	consulDelayFlag   = "-shutdown-grace-period-seconds"
	consulAdminPort   = 19000
)

// ReadStopFlags reads a container's command and arguments.
func ReadStopFlags(args []string) StopFlags {
	var flags StopFlags
	for _, name := range []string{sqlProxyDelayFlag, consulDelayFlag} {
		text, _ := flagValue(args, name)
		if text == "" {
			continue
		}
		if delay, err := ParseDuration(text); err == nil && delay > 0 {
			flags.Delay, flags.DelayFlag = delay, name
		}
	}
	if text, ok := flagValue(args, "-shutdown-drain-listeners"); ok && text != "false" {
		flags.DrainPort = consulAdminPort
		if text, ok := flagValue(args, "-envoy-admin-bind-port"); ok {
			// A port that cannot be read is none, rather than a guess at another proxy's.
			flags.DrainPort = 0
			if port, err := strconv.ParseUint(text, 10, 16); err == nil {
				flags.DrainPort = int(port)
			}
		}
	}
	return flags
}

// flagValue finds a flag written with one dash or two, and returns what follows
// its "=", or else the next argument.
func flagValue(args []string, flag string) (value string, found bool) {
	for i, arg := range args {
		name, text, joined := strings.Cut(arg, "=")
		if !strings.HasPrefix(name, "-") || strings.TrimLeft(name, "-") != strings.TrimLeft(flag, "-") {
			continue
		}
		if !joined && i+1 < len(args) {
			text = args[i+1]
		}
		value, found = text, true
	}
	return value, found
}
