// Package engine is a run's life: its start, signals, cancel, repair and schedules, and the worker that executes it.
// Programs use it through package durable.
//
// It stands on three packages, best read in this order:
//
//   - store: what is stored of a run, and what a store must supply.
//   - transition: each change to a run, as a function over locked rows.
//   - exec: the replay of a run's function. A [Worker] claims a run, and is the host of its execution.
//
// Package inspect reads runs. Packages queue and recovery decide which runs a worker gets.
package engine
