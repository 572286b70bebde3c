package host

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
)

func TestClaim(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "run")
	for _, owner := range []string{"the package's lastout.service", "a pod"} {
		release, err := Claim(dir, owner)
		noError(t, err)
		if _, err := Claim(dir, "latecomer"); !errors.Is(err, ErrClaimed) || !strings.Contains(err.Error(), `"`+owner+`"`) {
			t.Errorf("got %v, want ErrClaimed naming %q", err, owner)
		}
		release()
	}
}
