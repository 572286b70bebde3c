package config

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/go-viper/mapstructure/v2"

	"github.com/lastout/lastout/internal/textfile"
)

// maxErrors keeps the answer to a wholly wrong file readable.
const maxErrors = 10

// setting is what a key such as "node.grace" was given, and where last.
type setting struct {
	values textfile.Repeated
	// source is a file, a variable or a flag. Only a file has a document.
	source   string
	document textfile.Document
}

// reader collects the settings for viper, and the mistakes in them. Viper itself
// would read one document only, and let the last of two values win in silence.
type reader struct {
	settings map[string]setting
	errs     []error
}

// section adds the keys below parent, which may have the dotted form that the manual uses.
func (r *reader) section(from setting, parent string, t reflect.Type, written any) {
	keys, ok := written.(map[string]any)
	if !ok && written != nil {
		r.fail(from, parent, notKeys(t, written))
	}
	for _, typed := range slices.Sorted(maps.Keys(keys)) {
		first, rest, dotted := strings.Cut(typed, ".")
		name, field, known := lookup(t, first)
		key := join(parent, name)
		from.values = textfile.Values(keys[typed])
		switch {
		case !known || dotted && field.Kind() != reflect.Struct:
			r.fail(from, parent, unknownKey{t, typed})
		case dotted:
			r.section(from, key, field, map[string]any{rest: from.values})
		case field.Kind() == reflect.Struct:
			for _, inner := range from.values {
				r.section(from, key, field, inner)
			}
		default:
			from.values = append(r.settings[key].values, from.values...)
			r.settings[key] = from
		}
	}
}

// reject reports a mistake in a key, which may be inside a list's entry.
func (r *reader) reject(key, format string, args ...any) {
	leaf, _, _ := strings.Cut(key, "[")
	r.fail(r.settings[leaf], key, fmt.Errorf(format, args...))
}

// rejectAll reports each of the errors that viper's decoder has joined.
func (r *reader) rejectAll(err error) {
	switch err := err.(type) { //nolint:errorlint // this walks the tree that errors.As would search
	case *mapstructure.DecodeError:
		r.reject(err.Name(), "%w", err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, one := range err.Unwrap() {
			r.rejectAll(one)
		}
	case interface{ Unwrap() error }:
		r.rejectAll(err.Unwrap())
	case error:
		r.errs = append(r.errs, err)
	}
}

func (r *reader) fail(from setting, key string, err error) {
	if len(r.errs) >= maxErrors {
		return
	}
	if unknown, ok := errors.AsType[unknownKey](err); ok {
		key, err = join(key, strings.Trim(quote(unknown.typed), `"`)), fmt.Errorf("%w; %s", err, unknown.advice(key))
	}
	where := from.source
	if line := from.document.Line(key); line > 0 {
		where = fmt.Sprintf("%s:%d", where, line)
	}
	r.errs = append(r.errs, fmt.Errorf("%s: %w", strings.TrimSuffix(where+": "+key, ": "), err))
}

func notKeys(section reflect.Type, written any) error {
	return fmt.Errorf(`found %s; write "key: value" lines here, with the keys %s`, describe(written), strings.Join(keyNames(section), ", "))
}

func describe(written any) string {
	switch written := written.(type) {
	case string:
		return quote(written)
	case []any:
		return "a list"
	}
	return "keys with values"
}

// quote makes text from the file safe and short enough for a message.
func quote(text string) string { return fmt.Sprintf("%.80q", text) }
