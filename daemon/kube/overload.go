package kube

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// longestRetryAfter bounds how long one answer can keep a node from its pods' specs.
const longestRetryAfter = time.Minute

// overloaded reports whether the server wants a watch tried again as it was. A new
// list from every node would add to its load.
func overloaded(err error) bool {
	return apierrors.IsTooManyRequests(err) || apierrors.IsServiceUnavailable(err)
}

// retryAfter returns the wait that the server has asked for, if any.
func retryAfter(err error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return min(time.Duration(seconds)*time.Second, longestRetryAfter)
}
