package yamlfile

import (
	"bytes"
	"fmt"
	"regexp"
	"sort"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// maxSearched is the size of the largest document that is parsed again and again
// to find the line of its mistake.
const maxSearched = 256 << 10

var parserError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

func explain(err error) (line int, problem string) {
	match := parserError.FindStringSubmatch(err.Error())
	line, _ = strconv.Atoi(match[1])
	return line, match[2]
}

// locate gives a syntax error its line, which is not before the line from. The
// parser names the start of the enclosing block, which may be pages earlier, or no
// line at all. The mistake is on the first line with which its document fails in the same way.
func locate(err error, text []byte, from int) error {
	line, problem := explain(err)
	line = max(line, from)
	for document := range splitYAML(text) {
		if document.line < from || len(document.text) > maxSearched {
			continue
		}
		whole := yaml.Unmarshal(document.text, new(yaml.Node))
		if whole == nil {
			continue
		}
		if _, found := explain(whole); found == problem {
			line = document.line + linesBefore(whole, document.text)
		}
		break
	}
	return fmt.Errorf("line %d: %.200s; check the quotes, brackets and indentation (spaces, not tabs), and render any template first", line, problem)
}

func linesBefore(mistake error, text []byte) int {
	lines := bytes.SplitAfter(text, []byte("\n"))
	return sort.Search(len(lines)-1, func(last int) bool {
		err := yaml.Unmarshal(bytes.Join(lines[:last+1], nil), new(yaml.Node))
		return err != nil && err.Error() == mistake.Error()
	})
}
