package cli

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// repeated writes a file piece by piece: a child's peak memory starts at its parent's.
func repeated(b *testing.B, head, piece string, times int) string {
	file, err := os.Create(filepath.Join(b.TempDir(), "input.yaml"))
	if err != nil {
		b.Fatal(err)
	}
	w := bufio.NewWriter(file)
	_, _ = w.WriteString(head) // Flush reports any error
	for range times {
		_, _ = w.WriteString(piece)
	}
	if err := errors.Join(w.Flush(), file.Close()); err != nil {
		b.Fatal(err)
	}
	return file.Name()
}

// cost is the processor time and the peak memory of a command.
type cost struct{ seconds, mib float64 }

// measure runs a command whose output has want a number of times.
func measure(b *testing.B, stdin, want string, times int, args ...string) (mean cost) {
	for b.Loop() {
		input, err := os.Open(stdin)
		if err != nil {
			b.Fatal(err)
		}
		cmd := exec.Command("lastout", args...)
		cmd.Stdin, cmd.Env = input, append(os.Environ(), "LASTOUT_CONFIG="+os.DevNull)
		out, err := cmd.CombinedOutput()
		if _ = input.Close(); strings.Count(string(out), want) != times {
			b.Fatalf("%v: %.500s", err, out)
		}
		mean.seconds += (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
		mean.mib += float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
	}
	mean = cost{mean.seconds / float64(b.N), mean.mib / float64(b.N)}
	b.ReportMetric(mean.seconds, "cpu-s")
	b.ReportMetric(mean.mib, "peak-MiB")
	return mean
}

// BenchmarkInput plans copies of lastout's own rendered chart, and refuses oversized
// files. Each cost is also given as a ratio to that of 100 copies.
func BenchmarkInput(b *testing.B) {
	chart, err := os.ReadFile("../../../../packaging/lastout.yaml")
	if err != nil {
		b.Fatal(err)
	}
	aliases := "node.waves: [&w {name: a, match: [&m {namespaces: [&n a" + strings.Repeat(", *n", 599) + "]}" +
		strings.Repeat(", *m", 599) + "]}" + strings.Repeat(", *w", 599) + "]"
	plan, check := []string{"plan", "-f", "-"}, []string{"config", "check", "--config", "/dev/stdin"}
	flat := repeated(b, "", "- a\n", 5<<20)
	var base cost
	for _, bc := range []struct {
		name, stdin, want string
		times             int
		args              []string
	}{
		{"charts=100", repeated(b, "", string(chart), 100), "ORDER", 100, plan},
		{"charts=1000", repeated(b, "", string(chart), 1000), "ORDER", 1000, plan},
		{"flat-manifest", flat, "keys and list items", 1, plan},
		{"densest-manifest", repeated(b, "{", "a,", 999_990), "did not find expected", 1, plan},
		{"flat-config", flat, "larger than", 1, check},
		{"aliased-config", repeated(b, aliases, "", 0), "anchors and aliases", 1, check},
	} {
		b.Run(bc.name, func(b *testing.B) {
			used := measure(b, bc.stdin, bc.want, bc.times, bc.args...)
			if bc.name == "charts=100" {
				base = used
			} else if base.mib > 0 {
				b.ReportMetric(used.seconds/base.seconds, "cpu-vs-100")
				b.ReportMetric(used.mib/base.mib, "peak-vs-100")
			}
		})
	}
}
