// Package shutdown makes every decision about how a pod or a node stops: which
// containers are sidecars, how the grace period is split, who is signalled next,
// which wave a pod belongs to and when a Job is finished.
//
// Nothing here reads a clock or does I/O. [Policy.Plan] turns a [Pod] into a
// [Plan]; a [Termination] applies that plan to the events seen so far and says
// what to do next.
package shutdown
