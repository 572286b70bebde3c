package host

import (
	"context"
	"slices"

	sd "github.com/coreos/go-systemd/v22/dbus"
)

// Restarting reports whether systemd is stopping lastout.service only to start it
// again. It is false if systemd does not answer.
func (h *Host) Restarting(ctx context.Context) bool {
	var jobs []sd.JobStatus
	err := busSystemd{root: string(h.root)}.do(ctx, "list systemd's jobs", func(c *sd.Conn) (err error) {
		jobs, err = c.ListJobsContext(ctx)
		return err
	})
	if err != nil {
		h.log.Warn("cannot tell a restart from a stop", "error", err)
	}
	return slices.ContainsFunc(jobs, func(job sd.JobStatus) bool { return job.Unit == gateDaemonUnit && job.JobType == "restart" })
}
