package oom

import (
	"math"
	"path/filepath"

	"github.com/lastout/lastout/internal/cgroup"
)

// alwaysSmall is the size up to which a sidecar is protected whatever it requests.
const alwaysSmall = 256 << 20

// smallUpTo returns the most memory that a sidecar may hold and stay protected.
// Beyond that, a leak of its own would get a larger app killed.
func smallUpTo(request int64) int64 {
	return max(2*min(request, math.MaxInt64/2), alwaysSmall)
}

// weigh looks at a protected sidecar's size, and reports whether that changes the
// score that it should have.
func (t *target) weigh(cgroups string) (changed bool, err error) {
	if t.after >= t.asked {
		return false, nil
	}
	limit := t.small
	if t.outgrown {
		limit -= limit / 10 // or one that hovers at the limit would change at every sweep
	}
	outgrown, err := cgroup.ResidentAbove(filepath.Join(cgroups, t.cgroup), limit)
	if err != nil || outgrown == t.outgrown {
		return false, err
	}
	t.outgrown, t.seen, t.settled = outgrown, nil, false
	return true, nil
}

// wanted is the score that the container's processes should have now.
func (t *target) wanted() int {
	if t.outgrown {
		return t.asked
	}
	return t.after
}
