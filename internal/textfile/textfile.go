// Package textfile reads files that people write by hand, however their editor
// saved them.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// MaxSize is the size, in bytes, of the largest file that is read.
const MaxSize = 64 << 20

var errTooLarge = errors.New("the file is larger than 64 MiB; check that it is the right one, or split it")

// Read returns all of r. A file over [MaxSize] is refused unread, and a stream
// as soon as it passes that size.
func Read(r io.Reader) ([]byte, error) {
	if file, ok := r.(fs.File); ok {
		if info, err := file.Stat(); err == nil && info.Size() > MaxSize {
			return nil, errTooLarge
		}
	}
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if len(data) > MaxSize {
		return nil, errTooLarge
	}
	return data, err
}

// Decode returns data as UTF-8. It understands UTF-16 that starts with a byte
// order mark, which is what PowerShell writes. It drops every mark, since joining
// files with cat leaves them in the middle.
func Decode(data []byte) ([]byte, error) {
	if len(data) > MaxSize {
		return nil, errTooLarge
	}
	marks := runes.Predicate(func(r rune) bool { return r == '\ufeff' })
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator, runes.Remove(marks)), data)
	if err != nil {
		return nil, fmt.Errorf("the file is not text (%w); check that it is the right one, and save it as UTF-8", err)
	}
	return text, nil
}
