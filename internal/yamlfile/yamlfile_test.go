package yamlfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
)

var roomy = Limits{Entries: 10_000, DocumentEntries: 10_000, Aliased: 10_000}

func roots(text string, limits Limits) (all []*yaml.Node, err error) {
	err = Each([]byte(text), limits, func(root *yaml.Node) error {
		all = append(all, root)
		return nil
	})
	return all, err
}

func TestSyntaxErrorsGiveTheirLine(t *testing.T) {
	const before = "# first\na: 1\n---\nb:\n  c: 1\n  d: 2\n"
	for text, want := range map[string]string{
		"a: b: c":                                       "line 1: mapping values",
		before + " e: 3\nf: 4\n":                        "line 7: did not find expected key",
		before + "  - e\n\n# note\nf: 4\n":              "line 7: did not find expected key",
		before + "\te: 3\nf: 4\n":                       "line 7: found a tab",
		before + "  e: 'open\nf: 4\ng: 5\n":             "line 7: found unexpected end of stream",
		before + "  e: [1, 2\nf: 4\n":                   "line 7: did not find expected ',' or ']'",
		before + "  e\n  f: 4\n":                        "line 7: could not find expected ':'",
		before + "  e: *none\nf: 4\n":                   "line 7: unknown anchor",
		before + "  e: \x1b[0m\nf: 4\n":                 "line 7: control characters",
		before + "---\n\n@e\n":                          "line 9: found character",
		"{\"a\": 1}\n\n{\"a\": 1,\n\"b\": 2\n\"c\": 3}": "line 5: invalid character",
		"{\"a\": [\n1,\n2":                              "line 3: unexpected EOF",
	} {
		if _, err := roots(text, roomy); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestLimits(t *testing.T) {
	limits := Limits{Entries: 20, DocumentEntries: 10, Aliased: 8}
	const document, file, aliases = "this document has more than 10 ", "the file has more than 20 ", "more than 8 values"
	for text, want := range map[string]string{
		strings.Repeat("- a-b-c\n", 10):            "",
		strings.Repeat("- a\n", 11):                document,
		strings.Repeat("-\r", 11):                  document,
		strings.Repeat("? a\n", 11):                document,
		"{" + strings.Repeat("a,", 10) + "}":       document,
		"[" + strings.Repeat("1,", 10) + "1]":      document,
		strings.Repeat("---\na: b\nc: d\n", 6):     "",
		strings.Repeat("---\na: b\nc: d\n", 7):     file,
		strings.Repeat("{} ", 20):                  "",
		strings.Repeat("1 ", 21):                   file,
		"[&a [x], *a, *a, *a]":                     "",
		"[&a [x], *a, *a, *a, *a]":                 aliases,
		"[&a " + strings.Repeat("x", 64) + ", *a]": aliases,
		strings.Repeat("--- &unused [x, y]\n", 3):  aliases,
	} {
		if _, err := roots(text, limits); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	for _, text := range []string{"&a [*a]", strings.Repeat("[", 2000) + strings.Repeat("]", 2000), strings.Repeat("- ", 2000)} {
		if _, err := roots(text, roomy); !strings.Contains(fmt.Sprint(err), "nested more than 1000 deep") {
			t.Errorf("%.20q: got %v", text, err)
		}
	}
}

func TestKeys(t *testing.T) {
	const anchors = "[&x {a: x, b: x}, &y {b: y, c: y}]\n---\n"
	for text, want := range map[string][]string{
		"a: 1\nb: 2\na: 3": {"3 2 -", `3: "a" replaces the same key on line 1`},
		"{\"a\": 1.10,\n\"a\": \"\\ud83d\\ude00\", \"b\": 1.10}": {"\U0001f600 1.10 -", `2: "a" replaces the same key on line 1`},
		anchors + "<<: [*x, *y]\na: own":                         {"own x y"},
		anchors + "<<: *x\n<<: *y":                               {"x y y"},
		anchors + "a: own\n<<: *x":                               {"own x -", `4: kubectl lets this << replace the "a" of line 3, and lastout does not`},
		"<<: x":                                                  {"- - -", "1: << is ignored, since it is given no keys"},
	} {
		all, err := roots(text, roomy)
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		last, values := all[len(all)-1], []string{"-", "-", "-"}
		for key, value := range Keys(last) {
			values[key[0]-'a'] = value.Value
		}
		got := []string{strings.Join(values, " ")}
		CheckKeys(last, func(line int, problem string) {
			problem, _, _ = strings.Cut(problem, ";")
			got = append(got, fmt.Sprintf("%d: %s", line, problem))
		})
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%q: %s", text, diff)
		}
	}
}

// FuzzMarks holds the premise of the limits: no text makes many values of few marks.
func FuzzMarks(f *testing.F) {
	for _, seed := range []string{"{a,b,c,d}", "[a: b,? c,? d]", "- - - - a", "? a\n? b", "-\u2028-\u2028-\u2028-\u2028-", "-\t-\n-"} {
		f.Add(seed)
	}
	var size func(*yaml.Node) int
	size = func(n *yaml.Node) int {
		total := 1
		for _, child := range n.Content {
			total += size(child)
		}
		return total
	}
	f.Fuzz(func(t *testing.T, text string) {
		all, _ := roots(text, roomy)
		for _, root := range all {
			if marks := countMarks([]byte(text), yamlMarks); size(root) > 3*marks+1 {
				t.Errorf("%d values of %d marks", size(root), marks)
			}
		}
	})
}
