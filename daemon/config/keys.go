package config

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/lastout/lastout/internal/textfile"
)

// keysOf returns the keys of a section and their types.
func keysOf(section reflect.Type) map[string]reflect.Type {
	keys := map[string]reflect.Type{}
	for field := range section.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		keys[key] = field.Type
	}
	return keys
}

func keyNames(section reflect.Type) []string { return slices.Sorted(maps.Keys(keysOf(section))) }

// leaves returns every key of the config that holds a value, such as "node.grace".
func leaves() map[string]reflect.Type {
	all := map[string]reflect.Type{}
	for key, t := range keysOf(reflect.TypeFor[Config]()) {
		if t.Kind() != reflect.Struct {
			all[key] = t
			continue
		}
		for inner, t := range keysOf(t) {
			all[key+"."+inner] = t
		}
	}
	return all
}

// lookup finds a key in a section, whatever its case.
func lookup(section reflect.Type, typed string) (key string, t reflect.Type, ok bool) {
	for key, t := range keysOf(section) {
		if strings.EqualFold(key, typed) {
			return key, t, true
		}
	}
	return "", nil, false
}

// isEntryList reports whether t is the type of the waves, their matches or the catalogue.
func isEntryList(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Struct
}

// unknownKey is a key that a section does not have.
type unknownKey struct {
	section reflect.Type
	typed   string
}

func (unknownKey) Error() string { return "unknown key" }

// advice says what to write instead. parent is the section's own key.
func (u unknownKey) advice(parent string) string {
	typed, _, _ := strings.Cut(u.typed, ".")
	names := keyNames(u.section)
	if name, ok := textfile.Closest(typed, names); ok {
		return "did you mean " + join(parent, name) + "?"
	}
	var elsewhere []string
	for key := range leaves() {
		if strings.EqualFold(key[strings.LastIndex(key, ".")+1:], typed) {
			elsewhere = append(elsewhere, key)
		}
	}
	if len(elsewhere) == 1 {
		return "did you mean " + elsewhere[0] + "? Check the indentation"
	}
	return "remove it, or use one of " + strings.Join(names, ", ")
}

func join(parent, key string) string { return strings.TrimPrefix(parent+"."+key, ".") }
