// Package phases interrupts an ordered start and a sidecar's upgrade in each of their
// phases, in each way, and holds the outcome against that of a stock twin.
//
// With LASTOUT_E2E_FULL=1 it also strikes at every second.
package phases
