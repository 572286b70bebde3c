package record

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

const sample = "1.5 n/p/app start attempt=1 score=995\r\n" +
	"garbage\r\n" +
	"2.25 node stopping\r\n" +
	"3 n/p/app start attempt=2 score=-997\r\n" +
	"4 n/p/app exit attempt=2 score=-997 code=3\r\n" +
	"5 n/p/app exi"

func TestOf(t *testing.T) {
	first := Event{At: 1.5, Name: "n/p/app", Kind: "start", Attempt: 1, Score: 995}
	second := Event{At: 3, Name: "n/p/app", Kind: "start", Attempt: 2, Score: -997}
	exit := Event{At: 4, Name: "n/p/app", Kind: "exit", Attempt: 2, Score: -997, Code: 3}
	for _, test := range []struct {
		name  string
		kinds []string
		want  Record
	}{
		{"n/p/app", nil, Record{first, second, exit}},
		{"n/p/app#2", nil, Record{second, exit}},
		{"n/p/app", []string{"start"}, Record{first, second}},
		{"node", nil, Record{{At: 2.25, Name: "node", Kind: "stopping"}}},
		{"n/p", nil, Record{}},
	} {
		if diff := cmp.Diff(test.want, Parse(sample).Of(test.name, test.kinds...)); diff != "" {
			t.Errorf("Of(%q, %q) (-want +got):\n%s", test.name, test.kinds, diff)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		for _, e := range Parse(text) {
			if e.Name == "" || e.Kind == "" {
				t.Errorf("incomplete event %+v", e)
			}
		}
	})
}
