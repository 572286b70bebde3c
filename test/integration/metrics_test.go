package integration

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/lastout/lastout/test/internal/kit"
)

// metric returns the value of one series, or "" if the page lacks it.
func (r *rig) metric(series string) string {
	r.t.Helper()
	page, err := r.Metrics()
	if err != nil {
		r.t.Fatal(err)
	}
	return strings.TrimPrefix(regexp.MustCompile(`(?m)^lastout_`+regexp.QuoteMeta(series)+` .*`).FindString(page), "lastout_"+series+" ")
}

func (r *rig) wantMetric(series string, want int) {
	r.t.Helper()
	if got := r.metric(series); got != fmt.Sprint(want) {
		r.t.Errorf("%s is %q, want %d", series, got, want)
	}
}

func TestKillsAddUpOverPowerOffs(t *testing.T) {
	const labels = `{enforced="true",namespace="default",role="app",workload=""}`
	onNode(t, kit.Options{}, func(r *rig) {
		total, lastKills := 0, ""
		for boot, kills := range []int{4, 4, 4, 0} {
			r.Add(pod(fmt.Sprint("slow-", boot), container{Name: "app", Drain: 20 * s}))
			for i := range kills {
				r.Add(pod(fmt.Sprint("web-", boot, i), container{Name: "app", IgnoreTerm: true}))
			}
			r.settle()
			off := r.PowerOff()
			time.Sleep(10 * s)
			if got := r.metric(`last_node_shutdown_kills{role="app"}`); got != lastKills || r.metric("node_shutting_down") != "1" {
				r.t.Errorf("in mid-shutdown the last one has %q kills, want %q", got, lastKills)
			}
			<-off
			r.FinishPowerOff()
			if err := r.Boot(); err != nil {
				r.t.Fatal(err)
			}
			r.Start()
			r.settle()
			r.wantMetric("deadline_kills_carried"+labels, total)
			total, lastKills = total+kills, fmt.Sprint(kills)
			r.wantMetric("deadline_kills_total"+labels, total)
			r.wantMetric(`last_node_shutdown_kills{role="app"}`, kills)
		}
		r.Restart(s)
		r.wantMetric("deadline_kills_total"+labels, total)
	})
}
