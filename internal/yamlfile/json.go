package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
)

// JSON has a parser of its own, because YAML's takes only one value, and not every escape.

var jsonStart = regexp.MustCompile(`^\s*[\[{][\s\[{]*"`)

// meantAsJSON picks the parser whose error is shown for a file that both refuse.
func meantAsJSON(text []byte) bool {
	return jsonStart.Match(text) && !bytes.Contains(text, []byte("\n---"))
}

// unread lets a decoder check a value's syntax and keep none of it.
type unread struct{}

func (*unread) UnmarshalJSON([]byte) error { return nil }

// splitJSON returns the values of a series, and stops once it has more than most.
func splitJSON(text []byte, most int) (values []part, _ error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	for line := 1; len(values) <= most; {
		rest := bytes.TrimLeft(text[decoder.InputOffset():], " \t\r\n")
		start := len(text) - len(rest)
		line += newlines(text[decoder.InputOffset():start])
		if err := decoder.Decode(new(unread)); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			// The decoder's own offset leaves out the space between values.
			if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(rest, new(unread))); ok {
				line += newlines(rest[:syntax.Offset-1])
			}
			return nil, fmt.Errorf("line %d: %w; check the quotes, commas and brackets there", line, err)
		}
		value := text[start:decoder.InputOffset()]
		values = append(values, part{value, line})
		line += newlines(value)
	}
	return values, nil
}

func eachJSON(values []part, limits Limits, visit func(*yaml.Node) error) error {
	if err := limits.checkEntries(slices.Values(values), jsonMarks); err != nil {
		return err
	}
	for _, value := range values {
		parser := jsonParser{value, json.NewDecoder(bytes.NewReader(value.text))}
		parser.decoder.UseNumber()
		root, err := parser.node(0)
		if err != nil {
			return fmt.Errorf("line %d: %w", parser.line, err)
		}
		if err := visit(root); err != nil {
			return err
		}
	}
	return nil
}

// jsonParser builds YAML's tree, which keeps lines and repeated keys.
type jsonParser struct {
	part
	decoder *json.Decoder
}

func (p *jsonParser) token() (json.Token, error) {
	start := p.decoder.InputOffset()
	token, err := p.decoder.Token()
	p.line += newlines(p.text[start:p.decoder.InputOffset()])
	return token, err
}

func (p *jsonParser) node(depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	token, err := p.token()
	if err != nil {
		return nil, err
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Line: p.line}
	switch token {
	case nil:
		return n, nil
	case json.Delim('{'):
		n.Kind, n.Tag = yaml.MappingNode, "!!map"
	case json.Delim('['):
		n.Kind, n.Tag = yaml.SequenceNode, "!!seq"
	default:
		n.Tag, n.Value = "!!str", fmt.Sprint(token)
		return n, nil
	}
	for p.decoder.More() {
		child, err := p.node(depth + 1)
		if err != nil {
			return nil, err
		}
		n.Content = append(n.Content, child)
	}
	_, err = p.token()
	return n, err
}
