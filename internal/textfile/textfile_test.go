package textfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEncodings(t *testing.T) {
	for name, saved := range map[string]string{
		"plain":    "a\nb",
		"BOMs":     "\ufeffa\n\ufeffb",
		"UTF-16LE": "\xff\xfea\x00\n\x00b\x00",
		"UTF-16BE": "\xfe\xff\x00a\x00\n\x00b",
	} {
		if got, err := Decode([]byte(saved)); string(got) != "a\nb" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	if _, err := Decode([]byte("caf\xe9")); err == nil || !strings.Contains(err.Error(), "UTF-8") {
		t.Errorf("Latin-1: got %v", err)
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
