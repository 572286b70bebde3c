package judge

import (
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	reserveAnnotation = "lastout/sidecar-grace"

	// floor is the least time, in seconds, that the kubelet leaves between a signal and the kill.
	floor = 2
)

// injected names the containers that scenarios use as sidecars without an annotation of ours.
var injected = []string{"istio-proxy", "vault-agent", "daprd", "fluent-bit"}

// Pod is a scenario's pod, or the template of its workload. Its containers record as NAME/CONTAINER. A delete that
// gave a grace of its own is in DeletionGracePeriodSeconds.
type Pod struct {
	corev1.Pod
	Job bool `json:"-"`
}

// ReturnsAfterBoot says whether the kubelet would start the pod again. A Job is judged by its result instead.
func (p Pod) ReturnsAfterBoot() bool {
	return !p.Job && p.Spec.RestartPolicy != corev1.RestartPolicyNever
}

// askedGrace is the grace in seconds, before the kubelet's floor.
func (p Pod) askedGrace() float64 {
	for _, seconds := range []*int64{p.DeletionGracePeriodSeconds, p.Spec.TerminationGracePeriodSeconds} {
		if seconds != nil {
			return float64(*seconds)
		}
	}
	return corev1.DefaultTerminationGracePeriodSeconds
}

func (p Pod) grace() float64 { return max(p.askedGrace(), floor) }

func (p Pod) annotatedReserve() (seconds float64, ok bool) {
	text := p.Annotations[reserveAnnotation]
	seconds, err := strconv.ParseFloat(text, 64)
	if err != nil {
		duration, err := time.ParseDuration(text)
		if err != nil {
			return 0, false
		}
		seconds = duration.Seconds()
	}
	return min(seconds, p.grace()-floor), true
}

// names says whether an annotation lists the container.
func (p Pod) names(annotation, container string) bool {
	return slices.Contains(strings.FieldsFunc(p.Annotations[annotation], func(r rune) bool { return strings.ContainsRune(", >", r) }), container)
}

type container struct {
	corev1.Container
	pod    Pod
	native bool
}

// containers leaves out init containers that run to their end, since an app's start vouches for them.
func (p Pod) containers() []container {
	var all []container
	for _, c := range p.Spec.Containers {
		all = append(all, container{c, p, false})
	}
	for _, c := range p.Spec.InitContainers {
		if c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			all = append(all, container{c, p, true})
		}
	}
	return all
}

func (c container) id() string { return c.pod.Name + "/" + c.Name }

func (c container) sidecar() bool {
	const apps = "lastout/apps"
	if c.pod.Annotations[apps] != "" {
		return !c.pod.names(apps, c.Name)
	}
	return c.native || c.pod.names("lastout/sidecars", c.Name) || slices.Contains(injected, c.Name)
}
