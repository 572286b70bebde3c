package host

import (
	"math"
	"os"
	"testing"
	"time"
)

const (
	hangUpLogind = "kill systemd-logind.service main 1"
	vendorDelay  = "/usr/lib/systemd/logind.conf.d/unattended-upgrades-logind-maxdelay.conf"
)

func delayFile(value string) string { return "[Login]\nInhibitDelayMaxSec=" + value + "\n" }

func TestDelaySource(t *testing.T) {
	const main = "/etc/systemd/logind.conf"
	for name, tc := range map[string]struct {
		files map[string]string
		file  string
		value time.Duration
	}{
		"nothing":       {},
		"comment":       {files: map[string]string{main: "[Login]\n#InhibitDelayMaxSec=5\n"}},
		"other section": {files: map[string]string{main: "[Sleep]\nInhibitDelayMaxSec=5\n"}},
		"untidy":        {map[string]string{main: "\ufeff[Login]\r\n InhibitDelayMaxSec = 1min\\\r\n# c\r\n5s\r\nInhibitDelayMaxSec=soon"}, main, 65 * time.Second},
		"names sort across directories": {map[string]string{
			main: delayFile("1"), "/etc/systemd/logind.conf.d/99-kubelet.conf": delayFile("90"), vendorDelay: delayFile("30"),
			"/etc/systemd/logind.conf.d/z.conf.bak": delayFile("2"),
		}, vendorDelay, 30 * time.Second},
		"masked": {map[string]string{
			main: delayFile("1"), vendorDelay: delayFile("30"),
			"/etc/systemd/logind.conf.d/unattended-upgrades-logind-maxdelay.conf": os.DevNull,
		}, main, time.Second},
		"no limit": {map[string]string{main: delayFile("infinity")}, main, math.MaxInt64},
		"later than ours": {map[string]string{
			delayDropIn: delayFile("300"), "/etc/systemd/logind.conf.d/zzz.conf": delayFile("20"),
		}, "/etc/systemd/logind.conf.d/zzz.conf", 20 * time.Second},
	} {
		h := New(t.TempDir(), nil)
		plantFiles(t, h, tc.files)
		if file, value, ok := h.DelaySource(); file != tc.file || value != tc.value || ok != (tc.file != "") {
			t.Errorf("%s: got %q, %v, %v; want %q, %v", name, file, value, ok, tc.file, tc.value)
		}
	}
}

func TestRaiseDelay(t *testing.T) {
	h, m := newBusManager(t)
	raise := func(ask, want time.Duration, calls ...string) {
		t.Helper()
		noError(t, h.RaiseDelay(t.Context(), ask))
		if file, value, _ := h.DelaySource(); file != delayDropIn || value != want {
			t.Errorf("asked for %v: %s sets %v, want %v", ask, file, value, want)
		}
		m.wantCalls(t, calls...)
	}
	raise(time.Second, 5*time.Second, hangUpLogind)
	plantFiles(t, h, map[string]string{vendorDelay: delayFile("30")})
	raise(10*time.Second, 30*time.Second, hangUpLogind)
	raise(60500*time.Millisecond, 61*time.Second, hangUpLogind)
	raise(60500*time.Millisecond, 61*time.Second)
	raise(time.Second, 61*time.Second)

	m.with(func() { m.errs[hangUpLogind] = "AccessDenied" })
	if err := h.RaiseDelay(t.Context(), time.Hour); err == nil {
		t.Error("no error although logind was not told")
	}
	m.with(func() { clear(m.errs) })
	raise(time.Hour, time.Hour, hangUpLogind)

	m.with(func() { m.errs[hangUpLogind] = "NoSuchProcess" })
	plantFiles(t, h, map[string]string{vendorDelay: delayFile("infinity")})
	raise(time.Hour, year)

	plantFiles(t, h, map[string]string{delayDropIn: delayFile("infinity")})
	raise(time.Hour, year)
}

func TestParseTimeSpan(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"30": 30 * time.Second, "1min30s": 90 * time.Second, "1.5 h": 90 * time.Minute, "1m 5": 65 * time.Second,
		".5s": 500 * time.Millisecond, "300ms": 300 * time.Millisecond, "infinity": infiniteDelay, "9999y": infiniteDelay,
	} {
		if got, ok := parseTimeSpan(text); !ok || got != want {
			t.Errorf("%q: got %v, %v; want %v", text, got, ok, want)
		}
	}
	for _, text := range []string{"", "-1", "s", "5x", "1.2.3", "3.", "5s # note"} {
		if got, ok := parseTimeSpan(text); ok {
			t.Errorf("%q: accepted as %v", text, got)
		}
	}
}

func FuzzParseDelay(f *testing.F) {
	f.Add(delayFile("1min 30s"))
	f.Add(delayFile("99999999999999999999y\\"))
	f.Fuzz(func(t *testing.T, text string) {
		if delay, found := parseDelay(text); delay < 0 || !found && delay != 0 {
			t.Errorf("got %v, %v", delay, found)
		}
	})
}
