package shutdown

import "time"

// PodStatus is how far the kubelet has said that it has got with a pod.
type PodStatus struct {
	// UID is the kubelet's id of the pod, and Key is "namespace/name".
	UID, Key string
	// Accepted is when the kubelet took the pod on, or else when the pod was created.
	Accepted time.Time
	// Deadline is the end of activeDeadlineSeconds, if the pod has that.
	Deadline time.Time
	Deleted  bool
	// Preparing says that the next container has neither run nor failed to start.
	Preparing bool
	// Instances are the ids of those that the kubelet has reported.
	Instances []string
}
