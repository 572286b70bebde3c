package kube

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-viper/mapstructure/v2"
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lastout/lastout/internal/textfile"
)

// decisive are the keys whose misspelling would change a plan in silence. Other
// unknown keys pass, since they may be from a newer Kubernetes.
var decisive = []string{
	"metadata", "namespace", "labels", "annotations", "spec", "containers", "initContainers",
	"terminationGracePeriodSeconds", "restartPolicy", "priorityClassName", "hostNetwork",
	"lifecycle", "preStop", "exec", "httpGet", "sleep", "seconds", "resources", "requests", "limits",
}

// mistake names a key of a manifest, and never its value, which may be a secret.
type mistake struct{ path, text string }

func (m mistake) Error() string {
	path := strings.Trim(fmt.Sprintf("%.200q", m.path), `"`)
	return strings.TrimPrefix(path+": "+m.text, ": ")
}

// value is a part of a manifest, with the path of keys that leads to it.
type value struct {
	data any
	path string
}

func (v value) below(key string) string { return strings.Trim(v.path+"."+key, ".") }

// mapKey matches the "[cpu]" that mapstructure writes for a key of a map.
var mapKey = regexp.MustCompile(`\[(\D.*?)\]`)

// decode fills an API type. kubectl's way, through JSON, would refuse an unquoted
// 30 in an annotation and turn a container named "no" into "false".
func decode[T any](v value) (into T, err error) {
	decoder, err := mapstructure.NewDecoder(&mapstructure.DecoderConfig{
		Result: &into, TagName: "json", Squash: true, DecodeHook: decodeHook,
		MatchName: func(key, field string) bool { return key == field },
	})
	if err == nil {
		err = decoder.Decode(v.data)
	}
	if first, ok := errors.AsType[*mapstructure.DecodeError](err); ok {
		v.path = v.below(strings.TrimPrefix(mapKey.ReplaceAllString(first.Name(), ".$1"), "."))
		if misspelt, ok := errors.AsType[mistake](first); ok {
			return into, mistake{v.below(misspelt.path), misspelt.text}
		}
		return into, mistake{v.path, first.Unwrap().Error()}
	}
	return into, err
}

// decodeHook reads a scalar's text as its field's type, and words what does not fit.
func decodeHook(from, field reflect.Value) (any, error) {
	data, text := from.Interface(), ""
	isScalar := from.Kind() != reflect.Map && from.Kind() != reflect.Slice
	if isScalar {
		text = fmt.Sprint(data)
	} else if _, twice := data.(textfile.Repeated); twice {
		return nil, errors.New("the key appears twice; remove one, or put --- between two documents")
	}
	switch field.Interface().(type) {
	case metav1.Time, metav1.FieldsV1:
		return field.Interface(), nil
	case intstr.IntOrString:
		return intstr.Parse(text), nil
	case resource.Quantity:
		quantity, err := resource.ParseQuantity(text)
		return quantity, reword(err, "not a quantity; write it like 500m, 2 or 128Mi")
	}
	switch kind := field.Kind(); {
	case kind == reflect.Slice && from.Kind() != reflect.Slice:
		return nil, errors.New(`expected a list; start each entry with "- "`)
	case (kind == reflect.Struct || kind == reflect.Map) && from.Kind() != reflect.Map:
		return nil, errors.New(`expected "key: value" lines; check the indentation and any leading "-"`)
	case kind == reflect.Struct:
		return data, checkSpelling(data, field.Type())
	case kind == reflect.Map || kind == reflect.Slice || kind == reflect.Pointer || kind == reflect.Interface:
		return data, nil
	case !isScalar:
		return nil, errors.New("expected a single value; put it in quotes if it has brackets, and render any template first")
	case field.CanInt():
		n, err := strconv.ParseInt(text, 0, field.Type().Bits())
		return n, reword(err, "not a whole number; write it like 30, with no unit")
	case kind == reflect.Bool:
		var on bool
		err := (&yaml.Node{Kind: yaml.ScalarNode, Value: text}).Decode(&on)
		return on, reword(err, "write true or false")
	}
	return text, nil
}

// reword replaces a parser's error, which would repeat the value.
func reword(err error, text string) error {
	if err == nil {
		return nil
	}
	return errors.New(text)
}

func checkSpelling(data any, of reflect.Type) error {
	known := map[string]bool{}
	for field := range of.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		known[name] = true
	}
	keys, _ := data.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if known[key] {
			continue
		}
		if meant, ok := textfile.Closest(key, decisive); ok && known[meant] {
			return mistake{key, "unknown key; did you mean " + meant + "?"}
		}
	}
	return nil
}

// find follows a path of keys that must be there.
func (v value) find(path ...string) (value, error) {
	for _, key := range path {
		keys, err := decode[map[string]any](v)
		if err != nil {
			return v, err
		}
		next, ok := keys[key]
		if !ok {
			if typed, ok := textfile.Closest(key, slices.Sorted(maps.Keys(keys))); ok {
				return v, mistake{v.below(typed), "unknown key; did you mean " + key + "?"}
			}
			return v, mistake{v.below(key), "missing; add it, or check its indentation"}
		}
		v = value{next, v.below(key)}
	}
	return v, nil
}
