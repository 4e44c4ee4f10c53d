// Package transition changes runs: each change is a function over locked rows, written once for both stores.
//
// A transition is a chain of [Stage] functions, one for each round trip that it needs. A [Runner] takes the
// transitions of all goroutines through their stages together, in one [Txn]. states.go and stall.go are the state machine.
package transition
