package oom

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/prometheus/procfs"

	"github.com/lastout/lastout/shutdown"
)

// The kubelet's scores. A Burstable container's lies between the other two.
const (
	guaranteedScore   = -997
	bestEffortScore   = 1000
	minBurstableScore = 3
	maxBurstableScore = 999
)

// Capacity returns the node's memory in bytes, as the kubelet counts it for scores.
func Capacity(procRoot string) (int64, error) {
	fs, err := procfs.NewFS(procRoot)
	if err != nil {
		return 0, fmt.Errorf("read the node's memory size: %w", err)
	}
	info, err := fs.Meminfo()
	if err != nil {
		return 0, fmt.Errorf("read the node's memory size: %w", err)
	}
	if info.MemTotalBytes == nil || *info.MemTotalBytes == 0 {
		return 0, fmt.Errorf("read the node's memory size: %s/meminfo has no MemTotal", procRoot)
	}
	return int64(*info.MemTotalBytes), nil
}

// kubelet computes the scores that the kubelet gives the containers of one pod.
type kubelet struct {
	pod      shutdown.Pod
	capacity int64
	// share is each container's part of the pod's unclaimed request.
	share int64
	// smallest is the least that a regular container requests.
	smallest int64
}

func newKubelet(pod shutdown.Pod, capacity int64) kubelet {
	k := kubelet{pod: pod, capacity: capacity, smallest: math.MaxInt64}
	var sharers int64
	for _, c := range pod.Containers {
		if c.Kind != shutdown.Ephemeral && c.Kind != shutdown.Outgoing {
			sharers++
		}
		if c.Kind == shutdown.Regular {
			k.smallest = min(k.smallest, c.MemoryRequest)
		}
	}
	k.share = max(pod.SharedMemory, 0) / max(sharers, 1)
	return k
}

func (k kubelet) compute(c shutdown.Container) (score int, known bool) {
	switch {
	case !k.pod.HasSpec:
		return 0, false
	case k.pod.NodeCritical || k.pod.QoS == shutdown.Guaranteed:
		return guaranteedScore, true
	case k.pod.QoS == shutdown.BestEffort:
		return bestEffortScore, true
	case k.capacity <= 0:
		return 0, false
	}
	request := max(c.MemoryRequest, 0)
	if c.Kind == shutdown.Native {
		// Since Kubernetes 1.32 it fares no worse than the smallest regular container.
		request = max(request, k.smallest)
	}
	// Requests are tenant input, so neither the sum nor the product may overflow.
	high, low := bits.Mul64(min(uint64(request)+uint64(k.share), uint64(k.capacity)), 1000)
	permille, _ := bits.Div64(high, low, uint64(k.capacity))
	return min(max(1000-int(permille), minBurstableScore), maxBurstableScore), true
}
