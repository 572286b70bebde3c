package kube

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/go-viper/mapstructure/v2"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// value is a part of a manifest, with the path of keys that leads to it.
type value struct {
	data any
	path string
}

func (v value) below(key string) string { return strings.Trim(v.path+"."+key, ".") }

// mistake names a key below v, and never its value, which may be a secret.
func (v value) mistake(key, text string) error {
	return errors.New(strings.TrimPrefix(fmt.Sprintf("%.200s: %s", v.below(key), text), ": "))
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
			return v, v.mistake(key, "missing; add it, or check its spelling and indentation")
		}
		v = value{next, v.below(key)}
	}
	return v, nil
}

// decode fills an API type. encoding/json would not name the key of a bad
// quantity, and would refuse an unquoted 30 in an annotation.
func decode[T any](v value) (into T, err error) {
	decoder, err := mapstructure.NewDecoder(&mapstructure.DecoderConfig{
		Result: &into, TagName: "json", Squash: true,
		DecodeHook: mapstructure.ComposeDecodeHookFunc(decodeHook, mapstructure.StringToBasicTypeHookFunc()),
		MatchName:  func(key, field string) bool { return key == field },
	})
	if err == nil {
		err = decoder.Decode(v.data)
	}
	if first, ok := errors.AsType[*mapstructure.DecodeError](err); ok {
		err = v.mistake(first.Name(), first.Unwrap().Error())
	}
	return into, err
}

// decodeHook turns scalars and keys into text, and reads the types that have a syntax of their own.
func decodeHook(from, field reflect.Value) (any, error) {
	data := from.Interface()
	switch written := data.(type) {
	case float64:
		data = strconv.FormatFloat(written, 'f', -1, 64)
	case bool, int, int64, uint64:
		data = fmt.Sprint(written)
	case map[any]any:
		keys := map[string]any{}
		for key, inner := range written {
			keys[fmt.Sprint(key)] = inner
		}
		data = keys
	}
	text, _ := data.(string)
	switch field.Interface().(type) {
	case metav1.Time, metav1.FieldsV1:
		return field.Interface(), nil
	case intstr.IntOrString:
		return intstr.Parse(text), nil
	case resource.Quantity:
		return resource.ParseQuantity(text)
	}
	if keys, ok := data.(map[string]any); ok && field.Kind() == reflect.Struct {
		return data, checkSpelling(keys, field.Type())
	}
	return data, nil
}
