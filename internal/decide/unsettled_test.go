package decide

import (
	"testing"
	"time"

	"github.com/lastout/lastout/shutdown"
)

func TestUnsettled(t *testing.T) {
	now := time.Unix(1e6, 0)
	instance := func(state shutdown.State, age time.Duration) shutdown.Pod {
		return shutdown.Pod{Containers: []shutdown.Container{{Instance: shutdown.Instance{ID: "new", State: state, CreatedAt: now.Add(-age)}}}}
	}
	young, old := instance(shutdown.Running, time.Minute), instance(shutdown.Running, time.Hour)
	static := old
	static.Static = true
	for name, tt := range map[string]struct {
		live          shutdown.Pod
		status        *shutdown.PodStatus
		apiDown, want bool
	}{
		"started":                {live: young, status: &shutdown.PodStatus{Instances: []string{"new"}}},
		"restarted, in its hook": {live: young, status: &shutdown.PodStatus{Instances: []string{"earlier"}}, want: true},
		"created":                {live: instance(shutdown.Created, time.Second), status: &shutdown.PodStatus{Instances: []string{"new"}}, want: true},
		"pulling":                {status: &shutdown.PodStatus{Preparing: true, Accepted: now.Add(-time.Minute)}, want: true},
		"stuck on a volume":      {status: &shutdown.PodStatus{Preparing: true, Accepted: now.Add(-time.Hour)}},
		"deleted":                {live: old, status: &shutdown.PodStatus{Deleted: true}, want: true},
		"deleted and stopped":    {live: instance(shutdown.Stopped, time.Minute), status: &shutdown.PodStatus{Deleted: true}},
		"past its deadline":      {live: old, status: &shutdown.PodStatus{Deadline: now.Add(-time.Second)}, want: true},
		"force-deleted":          {live: old, want: true},
		"static with no mirror":  {live: static},
		"new, with no API":       {live: young, apiDown: true, want: true},
		"old, with no API":       {live: old, apiDown: true},
	} {
		var statuses []shutdown.PodStatus
		if tt.status != nil {
			statuses = append(statuses, *tt.status)
		}
		if got := Unsettled(now, map[string]shutdown.Pod{"": tt.live}, statuses, tt.apiDown); (len(got) > 0) != tt.want {
			t.Errorf("%s: got %q, want unsettled: %t", name, got, tt.want)
		}
	}
}
