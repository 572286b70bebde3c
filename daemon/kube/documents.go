package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"go.yaml.in/yaml/v2"
)

// documents returns a function that decodes the next document of a YAML file, or
// the next of a series of JSON values, of which the YAML parser would take only one.
//
// The parsers are kubectl's. Its step from YAML to JSON is left out, because that
// copies a long string for each of its aliases, without limit.
func documents(text []byte) (next func(into any) error) {
	for trial := json.NewDecoder(bytes.NewReader(text)); ; {
		if err := trial.Decode(new(json.RawMessage)); errors.Is(err, io.EOF) {
			return json.NewDecoder(bytes.NewReader(text)).Decode
		} else if err != nil {
			return yaml.NewDecoder(bytes.NewReader(text)).Decode
		}
	}
}
