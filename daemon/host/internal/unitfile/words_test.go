package unitfile

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestParseEnv(t *testing.T) {
	got := ParseEnv("# A=no\n;B=no\nnonsense\n BARE = --a \"b\"  \r\nDOUBLE=\"x \\\"y\\\" \\n\nz\"\nSINGLE='a\\b'\nLONG=a \\\nb\nEMPTY=\nLAST=1\nLAST=2")
	want := map[string]string{"BARE": `--a "b"`, "DOUBLE": "x \"y\" \\n\nz", "SINGLE": `a\b`, "LONG": "a b", "EMPTY": "", "LAST": "2"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestExpand(t *testing.T) {
	got := expand(Split(`kubelet $A $UNSET --x=${A} "$$A" ''`), map[string]string{"A": `1 "2 3"`})
	if diff := cmp.Diff([]string{"kubelet", "1", "2 3", `--x=1 "2 3"`, "$A", ""}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// FuzzParsers checks that no text breaks a parser, and that quoting any text gives it back.
func FuzzParsers(f *testing.F) {
	for _, seed := range []string{"A=\"b\\\nc\" 'd'", "[Service]\nExecStart=a \\\n#b\n$C ${D}", "=\\", "'"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		Unit{}.Add(text)
		expand(Split(text), ParseEnv(text))
		quoted := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
		if got := Split(quoted + " next"); !cmp.Equal(got, []string{text, "next"}) {
			t.Errorf("Split(%q) = %q", quoted, got)
		}
		if got := ParseEnv("A=" + quoted + "\nB=next"); !cmp.Equal(got, map[string]string{"A": text, "B": "next"}) {
			t.Errorf("ParseEnv(%q) = %q", quoted, got)
		}
	})
}

func TestAdd(t *testing.T) {
	long := strings.Repeat(" --node-labels=a=b", 1000)
	got := Unit{}
	got.Add("\ufeff# [Unit] \\\r\n[Service]\r\nUser=a\r\nUser=\r\nnonsense\r\n ExecStart = kubelet\\\r\n# --old \\\r\n--new" + long + "\r\nNice=1\\")
	want := Unit{"Service.ExecStart": {"kubelet --new" + long}, "Service.Nice": {"1"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
