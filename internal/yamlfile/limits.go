package yamlfile

import (
	"fmt"
	"iter"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits bounds a file. Its size in bytes says little about its cost: the parser
// needs 200 bytes for a list item that is written in two.
type Limits struct {
	// Entries and DocumentEntries bound the keys and list items of the file and
	// of each document. They are checked before anything is parsed.
	Entries, DocumentEntries int
	// Aliased bounds the values under the file's anchors, counted again for each alias.
	Aliased int
}

const (
	maxDepth = 1000
	// valueSize is the bytes of aliased text that count as one value.
	valueSize = 16

	// Each entry or comment needs one of these characters, so counting them gives
	// an upper bound. A dash counts only as a list's.
	yamlMarks = ",[{:?#-"
	jsonMarks = ",[{"
)

var errTooDeep = fmt.Errorf("values are nested more than %d deep, or an alias is inside its own anchor", maxDepth)

func (l Limits) checkEntries(documents iter.Seq[part], marks string) error {
	total := 0
	for document := range documents {
		count := max(1, countMarks(document.text, marks))
		switch total += count; {
		case count > l.DocumentEntries:
			return fmt.Errorf("line %d: this document has more than %d keys and list items; check that it is the right file, or make it smaller", document.line, l.DocumentEntries)
		case total > l.Entries:
			return fmt.Errorf("the file has more than %d keys and list items; check that it is the right one, or make it smaller", l.Entries)
		}
	}
	return nil
}

func countMarks(text []byte, marks string) (count int) {
	for i, b := range text {
		inWord := b == '-' && i+1 < len(text) && text[i+1] > ' ' && text[i+1] <= '~'
		if !inWord && strings.IndexByte(marks, b) >= 0 {
			count++
		}
	}
	return count
}

// checkTree takes the values under anchors and aliases from room. An anchor
// counts even if unused, since the parser keeps it for later documents.
func (l Limits) checkTree(n *yaml.Node, depth int, anchored bool, room *int) error {
	n = Resolve(n)
	if anchored = anchored || n.Anchor != ""; anchored {
		*room -= 1 + len(n.Value)/valueSize
	}
	switch {
	case depth > maxDepth:
		return errTooDeep
	case *room < 0:
		return fmt.Errorf("anchors and aliases come to more than %d values; repeat less", l.Aliased)
	}
	for _, child := range n.Content {
		if err := l.checkTree(child, depth+1, anchored, room); err != nil {
			return err
		}
	}
	return nil
}
