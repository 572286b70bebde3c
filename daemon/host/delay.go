package host

import (
	"context"
	"fmt"
	"maps"
	"math"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
)

const (
	// delayDropIn sorts after distributions' files, and is gone after a reboot.
	delayDropIn        = "/run/systemd/logind.conf.d/zz-lastout.conf"
	logindDefaultDelay = 5 * time.Second
	infiniteDelay      = time.Duration(math.MaxInt64)
)

// RaiseDelay makes logind wait at least want for delay locks. It never lowers
// what any file asks for. logind reloads in its own time and a later file can
// still win, so read the value back from logind before relying on it.
func (h *Host) RaiseDelay(ctx context.Context, want time.Duration) error {
	h.delayMu.Lock()
	defer h.delayMu.Unlock()

	want = max(want, logindDefaultDelay)
	for _, file := range append(h.logindFiles(), delayDropIn) {
		if value, ok := h.delayIn(file); ok {
			want = max(want, value)
		}
	}
	if current, _ := h.delayIn(delayDropIn); current < want {
		h.logindTold = false
		if err := h.writeDelay(want); err != nil {
			return fmt.Errorf("raise logind's shutdown delay: %w", err)
		}
		h.log.Info("raised logind's shutdown delay", "file", delayDropIn, "delay", want)
	}
	if h.logindTold {
		return nil
	}
	// A logind that is not running reads the file when it starts.
	err := unlessUnloaded(h.systemd.Kill(ctx, "systemd-logind.service", syscall.SIGHUP))
	if err != nil && !isBusError(err, "org.freedesktop.systemd1.NoSuchProcess") {
		return fmt.Errorf("make logind read %s: %w", delayDropIn, err)
	}
	h.logindTold = true
	return nil
}

func (h *Host) writeDelay(delay time.Duration) error {
	value := "infinity"
	if delay < infiniteDelay-time.Second {
		value = strconv.FormatInt(int64((delay+time.Second-1)/time.Second), 10)
	}
	file := h.path(delayDropIn)
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	text := "# Written by lastout. Set node.grace in its configuration instead.\n[Login]\nInhibitDelayMaxSec=" + value + "\n"
	return renameio.WriteFile(file, []byte(text), 0o644, renameio.WithTempDir(filepath.Dir(file)))
}

// DelaySource returns the file, as the host names it, whose InhibitDelayMaxSec
// logind obeys. ok is false if no file sets it.
func (h *Host) DelaySource() (file string, value time.Duration, ok bool) {
	for _, file := range slices.Backward(h.logindFiles()) {
		if value, ok := h.delayIn(file); ok {
			return file, value, true
		}
	}
	return "", 0, false
}

// logindFiles lists logind's configuration in the order that it is read: the
// main file, then drop-ins by name. Of files with one name, the earliest
// directory's hides the others.
func (h *Host) logindFiles() []string {
	var files []string
	dropIns := map[string]string{}
	for _, dir := range []string{"/etc/systemd", "/run/systemd", "/usr/local/lib/systemd", "/usr/lib/systemd", "/lib/systemd"} {
		if _, err := os.Lstat(h.path(dir + "/logind.conf")); err == nil && files == nil {
			files = append(files, dir+"/logind.conf")
		}
		entries, _ := os.ReadDir(h.path(dir + "/logind.conf.d")) // most do not exist
		for _, entry := range entries {
			name := entry.Name()
			if dropIns[name] == "" && !entry.IsDir() && name[0] != '.' && path.Ext(name) == ".conf" {
				dropIns[name] = path.Join(dir, "logind.conf.d", name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(dropIns)) {
		files = append(files, dropIns[name])
	}
	return files
}

// delayIn reads one file. Like logind, it skips what it cannot read.
func (h *Host) delayIn(file string) (time.Duration, bool) {
	text, err := os.ReadFile(h.path(file))
	if err != nil {
		return 0, false
	}
	return parseDelay(string(text))
}

// parseDelay returns the last valid InhibitDelayMaxSec in a [Login] section.
func parseDelay(text string) (delay time.Duration, found bool) {
	var section, continued string
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff") + "\n\n") {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";") {
			continue
		}
		if start, ok := strings.CutSuffix(line, `\`); ok {
			continued += start + " "
			continue
		}
		line, continued = strings.TrimSpace(continued+line), ""
		if strings.HasPrefix(line, "[") {
			section = line
		}
		key, value, _ := strings.Cut(line, "=")
		if section == "[Login]" && strings.TrimSpace(key) == "InhibitDelayMaxSec" {
			if span, ok := parseTimeSpan(strings.TrimSpace(value)); ok {
				delay, found = span, true
			}
		}
	}
	return delay, found
}

var (
	timeSpanTerm  = regexp.MustCompile(`^\+?(\d+(?:\.\d+)?|\.\d+)\s*(\pL*)\s*`)
	timeSpanUnits = []struct {
		names  []string
		length time.Duration
	}{
		{[]string{"us", "usec", "\u00b5s", "\u03bcs"}, time.Microsecond},
		{[]string{"ms", "msec"}, time.Millisecond},
		{[]string{"", "s", "sec", "second", "seconds"}, time.Second},
		{[]string{"m", "min", "minute", "minutes"}, time.Minute},
		{[]string{"h", "hr", "hour", "hours"}, time.Hour},
		{[]string{"d", "day", "days"}, 24 * time.Hour},
		{[]string{"w", "week", "weeks"}, 7 * 24 * time.Hour},
		{[]string{"M", "month", "months"}, 2629800 * time.Second},
		{[]string{"y", "year", "years"}, 31557600 * time.Second},
	}
)

// parseTimeSpan reads a span such as "1min 30s", as systemd.time(7) defines it.
func parseTimeSpan(text string) (time.Duration, bool) {
	if text == "infinity" {
		return infiniteDelay, true
	}
	var total float64
	for rest := text; rest != ""; {
		term := timeSpanTerm.FindStringSubmatch(rest)
		if term == nil {
			return 0, false
		}
		var length time.Duration
		for _, unit := range timeSpanUnits {
			if slices.Contains(unit.names, term[2]) {
				length = unit.length
			}
		}
		count, err := strconv.ParseFloat(term[1], 64)
		rest = rest[len(term[0]):]
		// "1.2.3" is not two terms.
		if err != nil || length == 0 || term[0] == term[1] && rest != "" {
			return 0, false
		}
		total += count * float64(length)
	}
	if total >= float64(infiniteDelay) {
		return infiniteDelay, true
	}
	return time.Duration(math.Round(total)), text != ""
}
