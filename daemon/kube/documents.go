package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
)

// eachDocument visits the documents of a YAML or JSON file, counting from 1.
func eachDocument(text []byte, visit func(*yaml.Node) error) error {
	next := yamlDocuments(text)
	if isJSON(text) {
		next = jsonDocuments(text)
	}
	// Aliases may multiply a file, but not without end.
	room := 100_000 + 4*len(text)
	for number := 1; ; number++ {
		doc, err := next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			err = fmt.Errorf("%w; check the quotes, brackets and indentation there, and render any template first", err)
		case !fits(doc, 0, &room):
			err = errors.New("it is nested too deeply, or its aliases repeat too much; write the values out")
		default:
			err = visit(doc)
		}
		if err != nil {
			return fmt.Errorf("document %d: %w", number, err)
		}
	}
}

func yamlDocuments(text []byte) func() (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	return func() (*yaml.Node, error) {
		var doc yaml.Node
		if err := decoder.Decode(&doc); err != nil {
			return nil, err
		}
		return doc.Content[0], nil
	}
}

// isJSON reports whether text is a series of JSON values. The YAML parser takes
// only one, and not every escape.
func isJSON(text []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		if err := decoder.Decode(new(json.RawMessage)); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

func jsonDocuments(text []byte) func() (*yaml.Node, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return func() (*yaml.Node, error) {
		var value any
		err := decoder.Decode(&value)
		return nodeOf(value), err
	}
}

func nodeOf(value any) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode}
	switch value := value.(type) {
	case nil:
		n.Tag = "!!null"
	case string:
		n.Tag, n.Value = "!!str", value
	case []any:
		n.Kind = yaml.SequenceNode
		for _, item := range value {
			n.Content = append(n.Content, nodeOf(item))
		}
	case map[string]any:
		n.Kind = yaml.MappingNode
		for _, key := range slices.Sorted(maps.Keys(value)) {
			n.Content = append(n.Content, nodeOf(key), nodeOf(value[key]))
		}
	default:
		n.Value = fmt.Sprint(value)
	}
	return n
}

// fits takes the size of n, with its aliases written out, from room.
func fits(n *yaml.Node, depth int, room *int) bool {
	const maxDepth = 200
	if *room--; *room < 0 || depth > maxDepth {
		return false
	}
	if n.Kind == yaml.AliasNode {
		return fits(n.Alias, depth+1, room)
	}
	return !slices.ContainsFunc(n.Content, func(child *yaml.Node) bool { return !fits(child, depth+1, room) })
}
