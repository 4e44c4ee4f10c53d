// Package exec replays a run: it calls the workflow's function, and answers each operation from the journal
// when it can, or has it done and recorded when it can't.
//
// It does no I/O. An [Execution] reaches the store only through its [host.Host], so a test can drive one from a script.
// Each goroutine of the function is a [Branch]; steps, waits, children and marks are its methods.
package exec
