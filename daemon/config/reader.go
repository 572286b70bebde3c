package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lastout/lastout/internal/textfile"
)

// maxErrors keeps the answer to a wholly wrong file readable.
const maxErrors = 10

// place is where a key was set.
type place struct {
	// source is a file, a variable or a flag. Only a file has lines.
	source string
	line   int
	// key is the full key as it is documented, and spelt as it was written.
	key, spelt string
}

func (p place) String() string {
	where := p.source
	if p.line > 0 {
		where += ":" + strconv.Itoa(p.line)
	}
	if p.spelt == "" {
		return where
	}
	return where + ": " + p.spelt
}

// reader turns YAML into the maps that viper takes. Viper forgets lines and the
// case of keys, so whatever a message has to point at is checked here.
type reader struct {
	places map[string]place
	errs   []error
}

func (r *reader) fail(at place, format string, args ...any) {
	if len(r.errs) < maxErrors {
		r.errs = append(r.errs, fmt.Errorf("%s: %s", at, fmt.Sprintf(format, args...)))
	}
}

func (r *reader) err() error { return errors.Join(r.errs...) }

// file reads every document of a file as one.
func (r *reader) file(path string, data []byte) (map[string]any, error) {
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	settings := map[string]any{}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return settings, nil
		} else if err != nil {
			return nil, fmt.Errorf("%w; check the quotes and the indentation, which takes spaces and no tabs", err)
		}
		for _, root := range doc.Content {
			r.section(place{source: path, line: root.Line}, reflect.TypeFor[Config](), root, settings)
		}
	}
}

// override reads the text of a flag or a variable.
func (r *reader) override(from, key string, t reflect.Type, text string) any {
	at := place{source: from, key: key, spelt: key}
	r.places[key] = at
	if t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Struct {
		r.fail(at, "only the config file can hold this list; move it there")
		return nil
	}
	return r.value(at, t, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text})
}

// section adds the keys of a mapping to into.
func (r *reader) section(at place, t reflect.Type, n *yaml.Node, into map[string]any) {
	if n = resolve(n); isNull(n) {
		return
	}
	if n.Kind != yaml.MappingNode {
		r.fail(at, `found %s; write "key: value" lines here, with the keys %s`, describe(n), strings.Join(keyNames(t), ", "))
		return
	}
	for i := 0; i+1 < len(n.Content); i += 2 {
		at.line = n.Content[i].Line
		r.entry(at, t, n.Content[i].Value, n.Content[i+1], into)
	}
}

// entry reads one key, which may have the dotted form that the manual uses.
func (r *reader) entry(parent place, section reflect.Type, typed string, n *yaml.Node, into map[string]any) {
	first, rest, dotted := strings.Cut(typed, ".")
	key, t, known := lookup(section, first)
	at := parent
	if !known || dotted && t.Kind() != reflect.Struct {
		at.spelt = join(parent.spelt, strings.Trim(quote(typed), `"`))
		r.fail(at, "unknown key; %s", advise(section, parent.key, first))
		return
	}
	at.key, at.spelt = join(parent.key, key), join(parent.spelt, first)
	if t.Kind() == reflect.Struct {
		inner, ok := into[key].(map[string]any)
		if !ok {
			inner = map[string]any{}
			into[key] = inner
		}
		if dotted {
			r.entry(at, t, rest, n, inner)
		} else {
			r.section(at, t, n, inner)
		}
		return
	}
	if n = resolve(n); isNull(n) {
		// A list or a name can be empty. A switch left blank, say by a template,
		// must not fall back to enforcing in silence.
		if t.Kind() != reflect.Slice && t != reflect.TypeFor[string]() {
			r.fail(at, "the value is missing; write one, or remove the key to get its default")
		}
		return
	}
	value := r.value(at, t, n)
	if earlier, twice := r.places[at.key]; twice && !reflect.DeepEqual(value, into[key]) {
		r.fail(at, "line %d gives this key another value; remove one of the two", earlier.line)
	}
	r.places[at.key], into[key] = at, value
}

func (r *reader) value(at place, t reflect.Type, n *yaml.Node) any {
	switch {
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Struct:
		return r.sections(at, t.Elem(), n)
	case t.Kind() == reflect.Slice:
		return r.words(at, n)
	case n.Kind != yaml.ScalarNode:
		r.fail(at, "found %s; write a single value, in quotes if it has brackets", describe(n))
		return nil
	}
	value, err := parseScalar(t, strings.TrimSpace(n.Value))
	if err != nil {
		r.fail(at, "%v", err)
	}
	return value
}

// sections reads a list of mappings. A lone mapping is a list of one.
func (r *reader) sections(list place, t reflect.Type, n *yaml.Node) any {
	var all []any
	for i, item := range items(n) {
		index := "[" + strconv.Itoa(i) + "]"
		at := place{list.source, item.Line, list.key + index, list.spelt + index}
		r.places[at.key] = at
		// The list as a whole is compared with an earlier one, not key by key.
		for key := range keysOf(t) {
			delete(r.places, join(at.key, key))
		}
		entry := map[string]any{}
		r.section(at, t, item, entry)
		all = append(all, entry)
	}
	if all == nil {
		return nil
	}
	return all
}

// words reads a list of names, written as a list or with commas.
func (r *reader) words(at place, n *yaml.Node) []string {
	var words []string
	for _, item := range items(n) {
		if item = resolve(item); item.Kind != yaml.ScalarNode {
			r.fail(at, "found %s; write a list like [one, two], and a label as key=value", describe(item))
			continue
		}
		for word := range strings.SplitSeq(item.Value, ",") {
			if word = strings.TrimSpace(word); word != "" && !isNull(item) {
				words = append(words, word)
			}
		}
	}
	return words
}

func items(n *yaml.Node) []*yaml.Node {
	if n.Kind == yaml.SequenceNode {
		return n.Content
	}
	return []*yaml.Node{n}
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.MappingNode:
		return "keys with values"
	case yaml.SequenceNode:
		return "a list"
	default:
		return quote(n.Value)
	}
}

// quote makes text from the file safe and short enough for a message.
func quote(text string) string { return fmt.Sprintf("%.80q", text) }
