package textfile

import "strings"

// Closest returns the word of known that typed is most likely a misspelling of.
// Case, hyphens and underscores do not count as differences.
func Closest(typed string, known []string) (word string, ok bool) {
	typed = fold(typed)
	best := min(2, len(typed)/3) + 1
	for _, candidate := range known {
		if folded := fold(candidate); len(typed) < len(folded)+best {
			if d := distance(typed, folded); d < best {
				word, best = candidate, d
			}
		}
	}
	return word, word != ""
}

var separators = strings.NewReplacer("-", "", "_", "")

func fold(s string) string { return separators.Replace(strings.ToLower(s)) }

// distance counts the insertions, deletions, changes and swaps of neighbours
// that turn a into b.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					d[i][j] = min(d[i][j], d[i-2][j-2]+1)
				}
			}
		}
	}
	return d[len(a)][len(b)]
}
