package decide

import (
	"encoding/csv"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/lastout/lastout/shutdown"
)

// A script, under testdata, is a transcript of one machine. testdata/README.md has the format.

var update = flag.Bool("update", false, "rewrite the effects in the scripts")

var epoch = time.Unix(1_000_000, 0).UTC()

// player plays one script against one machine.
type player interface {
	// play takes one input line: a name, and then fields as Field=value.
	play(name string, fields []string)
	tick()
}

// transcript is the script as it turns out.
type transcript struct {
	*testing.T
	text      strings.Builder
	now, wake time.Time
	phase     Phase
}

func playAll(t *testing.T, dir string, newPlayer func(*transcript) player) {
	files, err := filepath.Glob(filepath.Join("testdata", dir, "*.txt"))
	if err != nil || len(files) == 0 {
		t.Fatalf("no scripts in %s: %v", dir, err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			want, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			out := &transcript{T: t, now: epoch}
			p := newPlayer(out)
			for line := range strings.Lines(string(want)) {
				out.line(p, line)
			}
			if *update {
				err = os.WriteFile(file, []byte(out.text.String()), 0o644)
			} else if diff := cmp.Diff(string(want), out.text.String()); diff != "" {
				err = errors.New("the effects differ (-script +machine); run with -update if that is meant:\n" + diff)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
}

func (t *transcript) line(p player, line string) {
	if strings.HasPrefix(line, " ") {
		return // an effect, which the machine has to produce again
	}
	t.text.WriteString(line)
	if line == "\n" || strings.HasPrefix(line, "#") {
		return
	}
	r := csv.NewReader(strings.NewReader(line))
	r.Comma = ' '
	words, err := r.Read()
	t.must(err)
	if words[0] != "Wait" {
		p.play(words[0], words[1:])
		return
	}
	until, err := time.ParseDuration(words[len(words)-1])
	t.must(err)
	for !t.wake.IsZero() && !t.wake.After(epoch.Add(until)) {
		t.now, t.wake = t.wake, time.Time{}
		p.tick()
	}
	t.now = epoch.Add(until)
}

func (t *transcript) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t *transcript) say(text string) { fmt.Fprintf(&t.text, "  %-7v %s\n", t.now.Sub(epoch), text) }

func (t *transcript) sayPhase(phase Phase) {
	if t.phase != phase && t.phase != "" {
		t.say("-> " + string(phase))
	}
	t.phase = phase
}

// set assigns Field=value, or Outer.Inner=value, for each of fields.
func (t *transcript) set(target reflect.Value, fields []string) {
	for _, field := range fields {
		path, text, _ := strings.Cut(field, "=")
		t.must(assign(target, path, text))
	}
}

func assign(v reflect.Value, path, text string) (err error) {
	if v.Kind() == reflect.Pointer {
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		return assign(v.Elem(), path, text)
	}
	switch target := v.Addr().Interface().(type) {
	case *map[string]string:
		(*target)[path] = text
	case *time.Duration:
		*target, err = time.ParseDuration(text)
	case *time.Time:
		var d time.Duration
		d, err = time.ParseDuration(text)
		*target = epoch.Add(d)
	case *error:
		*target = errors.New(text)
	case *[]string:
		*target = strings.Split(text, ",")
	case *bool:
		*target = text != "false"
	default:
		return assignByKind(v, path, text)
	}
	return err
}

func assignByKind(v reflect.Value, path, text string) error {
	switch name, rest, _ := strings.Cut(path, "."); {
	case v.Kind() == reflect.Struct && v.FieldByName(name).IsValid():
		return assign(v.FieldByName(name), rest, text)
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.CanInt() || v.CanUint():
		n, err := strconv.Atoi(text)
		v.Set(reflect.ValueOf(n).Convert(v.Type()))
		return err
	default:
		return fmt.Errorf("cannot set %q of a %s", path, v.Type())
	}
	return nil
}

// describe prints a value's type, and those of its fields that are set.
func describe(v reflect.Value) string {
	words := []string{v.Type().Name()}
	for field, value := range v.Fields() {
		if value.IsZero() || field.Type == reflect.TypeFor[[]byte]() {
			continue
		}
		text := fmt.Sprint(value)
		switch x := value.Interface().(type) {
		case time.Time:
			text = x.Sub(epoch).String()
		case shutdown.Hook:
			text = strings.TrimSuffix(fmt.Sprint(x.Kind, ":", x.Sleep), ":0s")
		case Input:
			text = "{" + describe(reflect.ValueOf(x)) + "}"
		}
		words = append(words, field.Name+"="+text)
	}
	return strings.Join(words, " ")
}

// sound are the facts of a node on which everything works.
func sound() Facts {
	return Facts{
		Switches:  Switches{Node: true, Pods: true, OOM: true, Jobs: true, Essential: true, Revive: true, Start: true, Upgrade: true},
		NodeGrace: 5 * time.Minute, LockDelay: 5 * time.Minute, LockHeld: true,
	}
}
