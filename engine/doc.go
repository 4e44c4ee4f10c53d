// Package engine holds what a run is and every rule about it: replay, retries, waits, timers,
// cancellation, admission and adoption. Programs use it through package durable.
//
// It has three layers, best read in this order:
//
//   - The data. A run is a [Row], a journal of [Record] values and an inbox of [Message] values.
//     A [Store] keeps them, and knows no rule: it locks, reads and writes in a [Batch].
//   - Transitions (txn.go). Each change to a run is a function over locked rows. The committer
//     (commit.go) runs the transitions of all goroutines together, in one transaction.
//   - Executions (execution.go). A [Worker] claims a run and calls its body on a [Branch], whose
//     operations answer from the journal when they can, and add to it when they can't.
package engine
