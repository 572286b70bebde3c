package kube

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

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

// value is a part of a manifest, with the path of keys that leads to it.
type value struct {
	*yaml.Node
	path string
}

func (v value) child(n *yaml.Node, step string) value {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	return value{n, strings.TrimPrefix(v.path+step, ".")}
}

func (v value) item(i int) value { return v.child(v.Content[i], "["+strconv.Itoa(i)+"]") }

// errorf names the key and never repeats its value, which may be a secret.
func (v value) errorf(format string, args ...any) error {
	where := fmt.Sprintf("%.200q", v.path)
	where = where[1 : len(where)-1]
	if v.Line > 0 {
		where = strings.TrimSuffix(fmt.Sprintf("line %d: %s", v.Line, where), ": ")
	}
	return fmt.Errorf("%s%s", strings.TrimPrefix(where+": ", ": "), fmt.Sprintf(format, args...))
}

func (v value) null() bool { return v.Kind == yaml.ScalarNode && v.ShortTag() == "!!null" }

// keys returns the entries of a mapping, with those that "<<" merges in.
func (v value) keys() (map[string]value, error) {
	if v.Kind != yaml.MappingNode {
		return nil, v.errorf(`expected "key: value" lines; check the indentation and any leading "-"`)
	}
	own, merged := map[string]value{}, map[string]value{}
	for i := 0; i+1 < len(v.Content); i += 2 {
		key := v.Content[i]
		if key.ShortTag() == "!!merge" {
			if err := v.child(v.Content[i+1], "").mergeInto(merged); err != nil {
				return nil, err
			}
			continue
		}
		if _, twice := own[key.Value]; twice {
			return nil, v.child(key, "."+key.Value).errorf("the key appears twice; remove one, or put --- between two documents")
		}
		own[key.Value] = v.child(v.Content[i+1], "."+key.Value)
	}
	maps.Copy(merged, own)
	return merged, nil
}

func (v value) mergeInto(merged map[string]value) error {
	sources := []*yaml.Node{v.Node}
	if v.Kind == yaml.SequenceNode {
		sources = v.Content
	}
	for _, source := range slices.Backward(sources) {
		keys, err := v.child(source, "").keys()
		if err != nil {
			return err
		}
		maps.Copy(merged, keys)
	}
	return nil
}

// decode fills an API type. Going by that type, and not through JSON, lets an
// unquoted 30 or true be a string, and gives every error its key and line.
func (v value) decode(into reflect.Value) error {
	if v.null() {
		return nil
	}
	switch target := into.Addr().Interface().(type) {
	case *metav1.Time, *metav1.FieldsV1:
		return nil
	case *resource.Quantity:
		quantity, err := resource.ParseQuantity(v.Value)
		if err != nil {
			return v.errorf("not a quantity; write it like 500m, 2 or 128Mi")
		}
		*target = quantity
		return nil
	case *intstr.IntOrString:
		*target = intstr.Parse(v.Value)
		return nil
	}
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		return v.decode(into.Elem())
	case reflect.Struct:
		return v.decodeStruct(into)
	case reflect.Map:
		return v.decodeMap(into)
	case reflect.Slice:
		return v.decodeSlice(into)
	}
	return v.decodeScalar(into)
}

func (v value) decodeScalar(into reflect.Value) error {
	switch {
	case v.Kind != yaml.ScalarNode:
		return v.errorf("expected a single value; put it in quotes if it has brackets, and render any template first")
	case into.Kind() == reflect.String:
		into.SetString(v.Value)
	case into.CanInt():
		n, err := strconv.ParseInt(v.Value, 0, into.Type().Bits())
		if err != nil {
			return v.errorf("not a whole number; write it like 30, with no unit")
		}
		into.SetInt(n)
	case into.Kind() == reflect.Bool && v.Decode(into.Addr().Interface()) != nil:
		return v.errorf("write true or false, without quotes")
	}
	return nil
}

func (v value) decodeSlice(into reflect.Value) error {
	if v.Kind != yaml.SequenceNode {
		return v.errorf(`expected a list; start each entry with "- "`)
	}
	into.Set(reflect.MakeSlice(into.Type(), len(v.Content), len(v.Content)))
	for i := range v.Content {
		if err := v.item(i).decode(into.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func (v value) decodeMap(into reflect.Value) error {
	keys, err := v.keys()
	if err != nil {
		return err
	}
	into.Set(reflect.MakeMap(into.Type()))
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		entry := reflect.New(into.Type().Elem()).Elem()
		if err := keys[key].decode(entry); err != nil {
			return err
		}
		into.SetMapIndex(reflect.ValueOf(key).Convert(into.Type().Key()), entry)
	}
	return nil
}

func (v value) decodeStruct(into reflect.Value) error {
	keys, err := v.keys()
	if err != nil {
		return err
	}
	fields := map[string]reflect.Value{}
	addFields(fields, into)
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if field, known := fields[key]; known {
			if err := keys[key].decode(field); err != nil {
				return err
			}
		} else if meant, ok := textfile.Closest(key, decisive); ok && fields[meant].IsValid() {
			return keys[key].errorf("unknown key; did you mean %s?", meant)
		}
	}
	return nil
}

func addFields(fields map[string]reflect.Value, of reflect.Value) {
	for field, v := range of.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			fields[name] = v
		} else if field.Anonymous {
			addFields(fields, v)
		}
	}
}
