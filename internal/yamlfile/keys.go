package yamlfile

import (
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
)

// Resolve returns what an alias stands for, and any other node as it is.
func Resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// Keys returns the entries of a mapping, or nil for any other node. The last of two
// equal keys wins, and a mapping's own keys win over those that "<<" merges in.
func Keys(n *yaml.Node) map[string]*yaml.Node {
	if n = Resolve(n); n.Kind != yaml.MappingNode {
		return nil
	}
	keys := map[string]*yaml.Node{}
	addKeys(keys, n)
	return keys
}

func addKeys(keys map[string]*yaml.Node, mapping *yaml.Node) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		for _, source := range slices.Backward(merged(pair[0], pair[1])) {
			if source = Resolve(source); source.Kind == yaml.MappingNode {
				addKeys(keys, source)
			}
		}
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if !isMerge(pair[0]) {
			keys[Resolve(pair[0]).Value] = Resolve(pair[1])
		}
	}
}

func isMerge(key *yaml.Node) bool { return key.Tag == "!!merge" }

// merged returns what an entry merges into its mapping.
func merged(key, value *yaml.Node) []*yaml.Node {
	switch list := Resolve(value); {
	case !isMerge(key):
		return nil
	case list.Kind == yaml.SequenceNode:
		return list.Content
	}
	return []*yaml.Node{value}
}

// CheckKeys reports each key at or below n that may not do what its writer meant.
func CheckKeys(n *yaml.Node, report func(line int, problem string)) {
	if n.Kind == yaml.MappingNode {
		checkMapping(n, report)
	}
	for _, child := range n.Content {
		CheckKeys(child, report)
	}
}

func checkMapping(n *yaml.Node, report func(line int, problem string)) {
	lines := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		name, line := Resolve(pair[0]).Value, pair[0].Line
		for _, source := range merged(pair[0], pair[1]) {
			if Resolve(source).Kind != yaml.MappingNode {
				report(line, "<< is ignored, since it is given no keys; write it like <<: *anchor")
			}
			if source.Kind != yaml.AliasNode {
				continue // only an alias has its size checked each time it is merged
			}
			for _, key := range slices.Sorted(maps.Keys(Keys(source))) {
				if lines[key] > 0 {
					report(line, fmt.Sprintf("kubectl lets this << replace the %.80q of line %d, and lastout does not; move << to the top", key, lines[key]))
				}
			}
		}
		if earlier := lines[name]; earlier > 0 && !isMerge(pair[0]) {
			report(line, fmt.Sprintf("%.80q replaces the same key on line %d; remove one, or put --- between two objects", name, earlier))
		}
		lines[name] = line
	}
}
