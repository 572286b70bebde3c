package unitfile

import (
	"regexp"
	"strings"
)

// Split cuts a command line into words, honouring quotes and backslashes.
func Split(s string) []string {
	var (
		words   []string
		word    []byte
		quote   byte
		started bool
	)
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '\\' && i+1 < len(s):
			i++
			word, started = append(word, s[i]), true
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote, started = c, true
		case quote == 0 && (isBlank(c) || c == '\n'):
			if started {
				words = append(words, string(word))
			}
			word, started = word[:0], false
		default:
			word, started = append(word, c), true
		}
	}
	if started {
		words = append(words, string(word))
	}
	return words
}

var inlineVariable = regexp.MustCompile(`\$\$|\$\{\w+\}`)

// expand applies systemd's two forms: a word "$NAME" becomes any number of
// words, while "${NAME}" is replaced in place.
func expand(words []string, env map[string]string) []string {
	var args []string
	for _, word := range words {
		if len(word) > 1 && word[0] == '$' && word[1] != '{' && word[1] != '$' {
			args = append(args, Split(env[word[1:]])...)
			continue
		}
		args = append(args, inlineVariable.ReplaceAllStringFunc(word, func(m string) string {
			if m == "$$" {
				return "$"
			}
			return env[m[2:len(m)-1]]
		}))
	}
	return args
}

// ParseEnv reads an EnvironmentFile=. Like systemd, it skips what it cannot use.
func ParseEnv(text string) map[string]string {
	env := map[string]string{}
	for text != "" {
		line, rest, _ := strings.Cut(text, "\n")
		name, _, ok := strings.Cut(line, "=")
		if key := strings.TrimSpace(name); ok && key != "" && key[0] != '#' && key[0] != ';' {
			env[key], rest = envValue(text[len(name)+1:])
		}
		text = rest
	}
	return env
}

// envValue reads one value. Quotes count only before the first bare character,
// and a quoted or escaped line end does not end the value.
func envValue(s string) (value, rest string) {
	var (
		out   []byte
		keep  int // the length of out without trailing bare blanks
		quote byte
		bare  bool
	)
	for i := 0; i < len(s); i++ {
		c := s[i]
		switch {
		case c == '\\' && quote != '\'' && i+1 < len(s):
			i++
			if quote == '"' && !strings.ContainsRune("\"\\`$\n", rune(s[i])) {
				out = append(out, c)
			}
			if s[i] != '\n' {
				out = append(out, s[i])
			}
			bare = quote == 0
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
			out = append(out, c)
		case c == '\n':
			return string(out[:keep]), s[i+1:]
		case isBlank(c):
			if bare {
				out = append(out, c)
			}
			continue
		case !bare && (c == '"' || c == '\''):
			quote = c
		default:
			out, bare = append(out, c), true
		}
		keep = len(out)
	}
	return string(out[:keep]), ""
}

func isBlank(c byte) bool { return c == ' ' || c == '\t' || c == '\r' }
