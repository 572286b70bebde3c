package textfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func values(saved string) (all []any, err error) {
	text, err := Decode([]byte(saved))
	if err != nil {
		return nil, err
	}
	for document, err := range Documents(text) {
		if err != nil {
			return nil, err
		}
		all = append(all, document.Value)
	}
	return all, nil
}

func TestEncodings(t *testing.T) {
	for name, saved := range map[string]string{
		"plain":    "|\n a\n b",
		"CRLF":     "|\r\n a\r\n b",
		"BOMs":     "\ufeff|\n a\n\ufeff b",
		"UTF-16LE": "\xff\xfe|\x00\r\x00\n\x00 \x00a\x00\r\x00\n\x00 \x00b\x00",
		"UTF-16BE": "\xfe\xff\x00|\x00\n\x00 \x00a\x00\n\x00 \x00b",
	} {
		if got, err := values(saved); !cmp.Equal(got, []any{"a\nb"}) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	for _, binary := range []string{"\x7fELF\x00", "caf\xe9"} {
		if _, err := values(binary); err == nil || !strings.Contains(err.Error(), "UTF-8") {
			t.Errorf("%q: got %v", binary, err)
		}
	}
}

func TestDocuments(t *testing.T) {
	got, err := values("- &a {x: 1.10, y: no}\n- {<<: [*a, {x: 2, z: ~}], y: 010, w: 1, w: 2}\n---")
	want := []any{[]any{
		map[string]any{"x": "1.10", "y": "no"},
		map[string]any{"x": "1.10", "y": "010", "z": nil, "w": Repeated{"1", "2"}},
	}, nil}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff, err)
	}
	multiplied := "- &a0 [x, x]\n"
	for i := range 40 {
		multiplied += fmt.Sprintf("- &a%d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for _, text := range []string{multiplied, "&a {<<: *a}", "<<: base"} {
		if _, err := values(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestLargeFileIsRefusedUnread(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "large"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	if err := file.Truncate(MaxSize + 1); err != nil {
		t.Fatal(err)
	}
	_, err = Read(file)
	if offset, _ := file.Seek(0, io.SeekCurrent); !errors.Is(err, errTooLarge) || offset != 0 {
		t.Errorf("got %v after %d bytes", err, offset)
	}
	if _, err := Read(io.MultiReader(file)); !errors.Is(err, errTooLarge) {
		t.Errorf("as a stream: got %v", err)
	}
}

func TestClosest(t *testing.T) {
	known := []string{"grace", "nodeName", "oom"}
	for typed, want := range map[string]string{"garce": "grace", "node_name": "nodeName", "OOM": "oom", "log": "", "": ""} {
		if got, _ := Closest(typed, known); got != want {
			t.Errorf("Closest(%q) = %q, want %q", typed, got, want)
		}
	}
}
