package decide

import (
	"fmt"
	"maps"
	"time"

	"github.com/lastout/lastout/shutdown"
)

// Record is what lastout has done to a pod beyond one termination. It is stored,
// so that a restarted daemon neither repeats nor forgets it.
type Record struct {
	// Rulings are by instance. They alone are kept across a reboot.
	Rulings map[string]Ruling `json:"verdicts,omitempty"`
	// JobStops counts, by container name, the stops made to finish a Job.
	JobStops map[string]int `json:"jobStops,omitempty"`
	// Rebuilding is the sandbox that waits to be stopped for a dead essential container.
	Rebuilding string           `json:"rebuilding,omitempty"`
	Backoff    shutdown.Backoff `json:"backoff,omitzero"`
	// Rerun says that the interrupted work is to run again in this pod, which must not be failed.
	Rerun bool `json:"rerun,omitempty"`
	// Told are the notices that a pod gets only once.
	Told []Reason `json:"told,omitempty"`
	// PostStart is the hook that a restarted daemon has to run again.
	PostStart *PostStart `json:"postStart,omitempty"`
	// StartWait is how long the apps waited in the pod's last ordered start.
	StartWait *time.Duration `json:"startWait,omitempty"`
	// Kept are by container name.
	Kept map[string]Kept `json:"kept,omitempty"`
}

// editRecord returns the record for changing, and has it saved. Its maps are
// copied first, since the last [SaveRecord] shares them.
func (p *Pod) editRecord() *Record {
	if !p.recordChanged {
		rulings, stops, kept := map[string]Ruling{}, map[string]int{}, map[string]Kept{}
		maps.Copy(kept, p.record.Kept)
		maps.Copy(rulings, p.record.Rulings)
		maps.Copy(stops, p.record.JobStops)
		p.record.Rulings, p.record.JobStops, p.record.Kept, p.recordChanged = rulings, stops, kept, true
	}
	return &p.record
}

// Ruling is what an instance's exit code counts as.
type Ruling string

// The rulings.
const (
	// Excused is a sidecar stopped because its apps were done. It exits 0.
	Excused Ruling = "excused"
	// Interrupted is an app stopped before its work was done. It does not exit 0.
	Interrupted Ruling = "interrupted"
)

// Exit is an instance's end as the kubelet reads it.
type Exit struct {
	Code            int32
	Reason, Message string
}

// Apply returns what the kubelet is to read in place of an exit.
func (r Ruling) Apply(exit Exit) Exit {
	switch {
	case r == Excused && exit.Code != 0:
		return Exit{0, "Completed", fmt.Sprintf("lastout: this sidecar's apps were done, and they decide the result; its own exit code was %d", exit.Code)}
	case r == Interrupted && exit.Code == 0:
		return Exit{143, "Error", "lastout: a node shutdown interrupted this container; its own exit code was 0"}
	}
	return exit
}
