// Package sim runs the whole daemon through seeded random scenarios and faults, on
// fake time, and judges each run by the runtime's own record.
//
// LASTOUT_SIM_RUNS sets the number of runs, and LASTOUT_SIM_SEED the first seed. A
// seed fixes the scenario, but not the order of things that happen at one instant.
package sim
