// Package decide holds every rule about when lastout acts. Package shutdown says
// in which order one pod stops; this package says when such a stop begins, who
// drives it, and what each call of the kubelet's is answered.
//
//   - [Enforcement] turns facts about the node into the one [Verdict] that the
//     daemon acts on and that status prints.
//   - A [Pod] is the machine for one pod, and [Node] the one for node shutdowns.
//   - A [Handover] picks the moment for a planned stop of the daemon.
//
// A machine changes only in its Step, which takes one thing that happened (an
// input) and returns what to do about it (effects). It has no clock, lock,
// goroutine or I/O. An executor performs the effects in order, and feeds their
// results back as inputs.
//
// To add a feature, add an input or a phase. The files under testdata play the
// hard cases through, and are the quickest way to learn the rules.
package decide
