// Package integration tests the whole daemon on fake time, among the fakes of the
// test kit.
package integration
