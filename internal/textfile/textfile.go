// Package textfile reads files that people write by hand, however their editor
// saved them.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the size, in bytes, of the largest file that is read.
const MaxSize = 64 << 20

var errTooLarge = errors.New("the file is larger than 64 MiB; check that it is the right one, or split it")

// Read returns all of r. A file over [MaxSize] is refused unread, and a stream
// as soon as it passes that size.
func Read(r io.Reader) ([]byte, error) {
	if file, ok := r.(fs.File); ok {
		info, err := file.Stat()
		switch {
		case err != nil:
			return nil, err
		case info.IsDir():
			return nil, errors.New("this is a directory; name a file in it")
		case info.Size() > MaxSize:
			return nil, errTooLarge
		}
	}
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxSize {
		return nil, errTooLarge
	}
	return data, nil
}

// Decode returns data as UTF-8 with LF line ends and no byte order marks. It
// understands UTF-16 that starts with a mark, which is what PowerShell writes.
func Decode(data []byte) ([]byte, error) {
	if len(data) > MaxSize {
		return nil, errTooLarge
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("save the file as UTF-8: %w", err)
	}
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("the file is not text; check that it is the right one, and save it as UTF-8")
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	// Joining files with cat leaves their marks at the start of a line.
	return bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n")), nil
}
