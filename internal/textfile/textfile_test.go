package textfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestDecode(t *testing.T) {
	for name, saved := range map[string]string{
		"plain":    "a\nb",
		"CRLF":     "a\r\nb",
		"BOMs":     "\ufeffa\n\ufeffb",
		"UTF-16LE": "\xff\xfea\x00\r\x00\n\x00b\x00",
		"UTF-16BE": "\xfe\xff\x00a\x00\n\x00b",
	} {
		if got, err := Decode([]byte(saved)); string(got) != "a\nb" || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	for _, binary := range []string{"\x7fELF\x00", "caf\xe9"} {
		if _, err := Decode([]byte(binary)); err == nil {
			t.Errorf("%q was taken for text", binary)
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
