package host

import (
	"context"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/lastout/lastout/daemon/host/internal/unitfile"
	"github.com/lastout/lastout/internal/rootfs"
)

const (
	// delayDropIn sorts after distributions' files, and is gone after a reboot.
	delayDropIn        = "/run/systemd/logind.conf.d/zz-lastout.conf"
	logindDefaultDelay = 5 * time.Second
	infiniteDelay      = time.Duration(math.MaxInt64)
	day                = 24 * time.Hour
	year               = 365*day + day/4
)

// RaiseDelay makes logind wait at least want for delay locks. It never lowers
// what any file asks for, except to a year: logind cannot wait for ever. logind
// reloads in its own time and a later file can still win, so read the value back
// from logind before relying on it.
func (h *Host) RaiseDelay(ctx context.Context, want time.Duration) error {
	h.delayMu.Lock()
	defer h.delayMu.Unlock()

	want = max(want, logindDefaultDelay)
	for _, file := range append(h.logindFiles(), delayDropIn) {
		if value, ok := h.delayIn(file); ok {
			want = max(want, value)
		}
	}
	want = min(want, year)
	if current, _ := h.delayIn(delayDropIn); current != want {
		h.logindTold = false
		if err := h.writeDelay(want); err != nil {
			return fmt.Errorf("raise logind's shutdown delay: %w", err)
		}
		h.log.Info("raised logind's shutdown delay", "file", delayDropIn, "delay", want)
	}
	if h.logindTold {
		return nil
	}
	// SELinux may keep logind from reading a file that has the label of /run/systemd.
	h.root.CopyLabel("/etc/systemd", delayDropIn)
	// A logind that is not running reads the file when it starts.
	err := unlessUnloaded(h.systemd.Kill(ctx, "systemd-logind.service", syscall.SIGHUP))
	if err != nil && !isBusError(err, "org.freedesktop.systemd1.NoSuchProcess") {
		return fmt.Errorf("make logind read %s: %w", delayDropIn, err)
	}
	h.logindTold = true
	return nil
}

func (h *Host) writeDelay(delay time.Duration) error {
	value := strconv.FormatInt(int64((delay+time.Second-1)/time.Second), 10)
	text := "# Written by lastout. Set node.grace in its configuration instead.\n[Login]\nInhibitDelayMaxSec=" + value + "\n"
	return h.root.Apply(rootfs.File{Path: delayDropIn, Data: []byte(text)})
}

// DelaySource returns the file, as the host names it, whose InhibitDelayMaxSec
// logind obeys. "infinity" is the longest Duration. ok is false if no file sets it.
func (h *Host) DelaySource() (file string, value time.Duration, ok bool) {
	for _, file := range slices.Backward(h.logindFiles()) {
		if value, ok := h.delayIn(file); ok {
			return file, value, true
		}
	}
	return "", 0, false
}

// logindFiles lists logind's configuration in the order that it is read: the
// first main file that exists, then the drop-ins.
func (h *Host) logindFiles() []string {
	dirs := []string{"/etc/systemd", "/run/systemd", "/usr/local/lib/systemd", "/usr/lib/systemd", "/lib/systemd"}
	dropIns, _ := unitfile.DropIns(h.root, dirs, "logind.conf") // logind also skips what it cannot read
	for _, dir := range dirs {
		if _, err := os.Lstat(h.root.LinkPath(dir + "/logind.conf")); err == nil {
			return append([]string{dir + "/logind.conf"}, dropIns...)
		}
	}
	return dropIns
}

// delayIn reads one file. Like logind, it skips what it cannot read.
func (h *Host) delayIn(file string) (time.Duration, bool) {
	text, _ := h.root.ReadFile(file)
	return parseDelay(string(text))
}

// parseDelay returns the last valid InhibitDelayMaxSec in a [Login] section.
func parseDelay(text string) (delay time.Duration, found bool) {
	for _, o := range unitfile.Options(text) {
		if o.Section == "Login" && o.Name == "InhibitDelayMaxSec" {
			if span, ok := parseTimeSpan(o.Value); ok {
				delay, found = span, true
			}
		}
	}
	return delay, found
}

var (
	timeSpanTerm  = regexp.MustCompile(`^\+?(\d+(?:\.\d+)?|\.\d+)\s*(\pL*)\s*`)
	timeSpanUnits = map[string]time.Duration{
		"us": time.Microsecond, "usec": time.Microsecond, "\u00b5s": time.Microsecond, "\u03bcs": time.Microsecond,
		"ms": time.Millisecond, "msec": time.Millisecond,
		"": time.Second, "s": time.Second, "sec": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": day, "day": day, "days": day,
		"w": 7 * day, "week": 7 * day, "weeks": 7 * day,
		"M": year / 12, "month": year / 12, "months": year / 12,
		"y": year, "year": year, "years": year,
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
		length := timeSpanUnits[term[2]]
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
