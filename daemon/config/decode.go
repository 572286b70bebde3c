package config

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lastout/lastout/internal/textfile"
	"github.com/lastout/lastout/shutdown"
)

// decodeHook is what viper calls before it fills a field. It goes by a value's
// text and not by YAML's idea of its type, so that quotes make no difference and
// the file, variables and flags all take the same spellings.
func decodeHook(from, field reflect.Value) (any, error) {
	given, ok := from.Interface().(textfile.Repeated)
	if !ok {
		return from.Interface(), nil
	}
	result, set := field.Interface(), false
	for _, written := range given {
		// A list or a name can be empty. A switch left blank, say by a template,
		// must not fall back to enforcing in silence.
		if written == nil && (field.Kind() == reflect.Slice || field.Type() == reflect.TypeFor[string]()) {
			continue
		}
		value, err := parseValue(field.Type(), written)
		if err != nil {
			return nil, err
		}
		if set && !reflect.DeepEqual(value, result) {
			return nil, errors.New("an earlier line gives this key another value; remove one of the two")
		}
		result, set = value, true
	}
	return result, nil
}

func parseValue(t reflect.Type, written any) (any, error) {
	text, isText := written.(string)
	switch {
	case t.Kind() == reflect.Struct:
		return parseEntry(t, written)
	case written == nil:
		return nil, errors.New("the value is missing; write one, or remove the key to get its default")
	case isEntryList(t):
		var entries []textfile.Repeated
		for _, item := range textfile.Items(written) {
			entries = append(entries, textfile.Values(item))
		}
		return entries, nil
	case t.Kind() == reflect.Slice:
		return parseWords(written)
	case !isText:
		return nil, fmt.Errorf("found %s; write a single value, in quotes if it has brackets", describe(written))
	}
	switch text = strings.TrimSpace(text); t {
	case reflect.TypeFor[time.Duration]():
		return shutdown.ParseDuration(text)
	case reflect.TypeFor[bool]():
		return parseBool(text)
	case reflect.TypeFor[float64]():
		return parseShare(text)
	case reflect.TypeFor[int](), reflect.TypeFor[*int32]():
		return parseWhole(text)
	}
	return text, nil
}

// parseEntry checks the keys of a wave, a match or a catalogue entry.
func parseEntry(t reflect.Type, written any) (map[string]textfile.Repeated, error) {
	keys, ok := written.(map[string]any)
	if !ok && written != nil {
		return nil, notKeys(t, written)
	}
	entry := map[string]textfile.Repeated{}
	for _, typed := range slices.Sorted(maps.Keys(keys)) {
		key, _, known := lookup(t, typed)
		if !known {
			return nil, unknownKey{t, typed}
		}
		entry[key] = append(entry[key], textfile.Values(keys[typed])...)
	}
	return entry, nil
}

// parseWords reads a list of names, written as a list or with commas.
func parseWords(written any) (words []string, err error) {
	for _, item := range textfile.Items(written) {
		text, isText := item.(string)
		if !isText && item != nil {
			return nil, fmt.Errorf("found %s; write a list like [one, two], and a label as key=value", describe(item))
		}
		for word := range strings.SplitSeq(text, ",") {
			if word = strings.TrimSpace(word); word != "" {
				words = append(words, word)
			}
		}
	}
	return words, nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%s is neither on nor off; write true or false", quote(text))
}

func parseShare(text string) (float64, error) {
	number, percent := strings.CutSuffix(text, "%")
	share, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		share /= 100
	}
	if err == nil && share >= 0 && share < 1 {
		return share, nil
	}
	return 0, fmt.Errorf("%s is not a share below 100%%; write it like 0.2 or 20%%", quote(text))
}

// parseWhole also takes 2e+09, which is how Helm writes a large number.
func parseWhole(text string) (int32, error) {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || number != float64(int32(number)) {
		return 0, fmt.Errorf("%s is not a whole number that fits in 32 bits; write it like 1000", quote(text))
	}
	return int32(number), nil
}
