package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"

	"github.com/lastout/lastout/internal/textfile"
)

// documents yields the documents of a YAML file, or of a series of JSON values.
// The YAML parser would take only one of those, and not every escape.
func documents(text []byte) iter.Seq2[textfile.Document, error] {
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		if err := decoder.Decode(new(json.RawMessage)); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return textfile.Documents(text)
		}
	}
	return func(yield func(textfile.Document, error) bool) {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		for decoder.More() {
			var document textfile.Document
			if err := decoder.Decode(&document.Value); !yield(document, err) || err != nil {
				return
			}
		}
	}
}
