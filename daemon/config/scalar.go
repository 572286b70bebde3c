package config

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/lastout/lastout/shutdown"
)

// parseScalar reads text as a value for a field of type t. It goes by the text
// and not by YAML's idea of its type, so that quotes make no difference and the
// file, variables and flags all take the same spellings.
func parseScalar(t reflect.Type, text string) (any, error) {
	switch t {
	case reflect.TypeFor[time.Duration]():
		return shutdown.ParseDuration(text)
	case reflect.TypeFor[bool]():
		return parseBool(text)
	case reflect.TypeFor[float64]():
		return parseShare(text)
	case reflect.TypeFor[int](), reflect.TypeFor[*int32]():
		return parseWhole(text)
	}
	return text, nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%s is neither on nor off; write true or false", quote(text))
}

func parseShare(text string) (float64, error) {
	number, percent := strings.CutSuffix(text, "%")
	share, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		share /= 100
	}
	if err == nil && share >= 0 && share < 1 {
		return share, nil
	}
	return 0, fmt.Errorf("%s is not a share below 100%%; write it like 0.2 or 20%%", quote(text))
}

// parseWhole also takes 2e+09, which is how Helm writes a large number.
func parseWhole(text string) (int32, error) {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || number != float64(int32(number)) {
		return 0, fmt.Errorf("%s is not a whole number that fits in 32 bits; write it like 1000", quote(text))
	}
	return int32(number), nil
}
