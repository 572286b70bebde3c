package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const maxDepth = 200

// Document is one document of a file.
type Document struct {
	// Value is a map[string]any, a []any, a string or nil, and so is all that it
	// holds, except for [Repeated]. A scalar keeps its text, so that 1.10 or "no"
	// means what the field that it is decoded into takes it for.
	Value any
	root  *yaml.Node
}

// Repeated holds the values of a key that is given more than once.
type Repeated []any

// Documents yields the documents of a YAML file, up to the first error.
func Documents(text []byte) iter.Seq2[Document, error] {
	return func(yield func(Document, error) bool) {
		decoder := yaml.NewDecoder(bytes.NewReader(text))
		// Aliases may multiply a file, but not without end.
		room := 100_000 + 4*len(text)
		var e expander
		for e.err == nil {
			var doc yaml.Node
			if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
				return
			} else if err != nil {
				yield(Document{}, fmt.Errorf("%w; check the quotes, brackets and indentation (no tabs), render any template first, and save the file as UTF-8", err))
				return
			}
			root := doc.Content[0]
			if !fits(root, 0, &room) {
				yield(Document{}, errors.New("it is nested too deeply, or its aliases repeat too much; write the values out"))
				return
			}
			e.anchors = map[*yaml.Node]any{}
			if value := e.expand(root); !yield(Document{value, root}, e.err) {
				return
			}
		}
	}
}

// fits takes the size of n, with its aliases written out, from room.
func fits(n *yaml.Node, depth int, room *int) bool {
	if *room--; *room < 0 || depth > maxDepth {
		return false
	}
	if n.Kind == yaml.AliasNode {
		return fits(n.Alias, depth+1, room)
	}
	return !slices.ContainsFunc(n.Content, func(child *yaml.Node) bool { return !fits(child, depth+1, room) })
}

// expander resolves aliases and "<<". The library's own decoding would lose a
// scalar's text, refuse a repeated key that nobody reads, and compare each key of
// a mapping with every other.
type expander struct {
	// anchors lets the aliases of a value share its memory.
	anchors map[*yaml.Node]any
	err     error
}

func (e *expander) expand(n *yaml.Node) any {
	switch {
	case n.Kind == yaml.AliasNode:
		if e.anchors[n.Alias] == nil {
			e.anchors[n.Alias] = e.expand(n.Alias)
		}
		return e.anchors[n.Alias]
	case n.Kind == yaml.MappingNode:
		return e.mapping(n)
	case n.Kind == yaml.SequenceNode:
		list := make([]any, len(n.Content))
		for i, item := range n.Content {
			list[i] = e.expand(item)
		}
		return list
	case n.ShortTag() == "!!null":
		return nil
	}
	return n.Value
}

func (e *expander) mapping(n *yaml.Node) map[string]any {
	own, merged := map[string]any{}, map[string]any{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := pair[0], e.expand(pair[1])
		if earlier, twice := own[key.Value]; twice {
			own[key.Value] = append(Values(earlier), value)
		} else if key.ShortTag() != "!!merge" {
			own[key.Value] = value
		} else {
			for _, source := range slices.Backward(Items(value)) {
				keys, ok := source.(map[string]any)
				if !ok && e.err == nil {
					e.err = fmt.Errorf("line %d: << takes keys with values; write it like <<: *name", key.Line)
				}
				maps.Copy(merged, keys)
			}
		}
	}
	if len(merged) == 0 {
		return own
	}
	maps.Copy(merged, own)
	return merged
}

// Values returns each value that a key was given.
func Values(value any) Repeated {
	if all, ok := value.(Repeated); ok {
		return all
	}
	return Repeated{value}
}

// Items returns the items of a list. Any other value is a list of one.
func Items(value any) []any {
	if list, ok := value.([]any); ok {
		return list
	}
	return []any{value}
}

// Line returns the line of a key such as "spec.containers[0].name" or, if that is
// missing, of what should hold it. It is 0 if the document has no lines.
func (d Document) Line(path string) int {
	if d.root == nil {
		return 0
	}
	dotted := strings.NewReplacer("[", ".", "]", "").Replace(strings.TrimPrefix(path, "["))
	line, _ := locate(d.root, d.root.Line, strings.ToLower(dotted)+".")
	return line
}

// locate returns the last line that matches the most of path, and what is left of path.
func locate(n *yaml.Node, line int, path string) (int, string) {
	left := path
	for i, child := range n.Content {
		name, value := strconv.Itoa(i), child
		if n.Kind == yaml.MappingNode {
			if i%2 == 1 {
				continue
			}
			name, value = strings.ToLower(child.Value), n.Content[i+1]
		}
		if rest, ok := strings.CutPrefix(path, name+"."); ok {
			if at, rest := locate(value, child.Line, rest); len(rest) <= len(left) {
				line, left = at, rest
			}
		}
	}
	return line, left
}
