// Package workload is what the crash suite runs: one workflow that follows a script, a seeded mix of
// scripts, a driver that keeps account of what callers were told, and the checker.
package workload

import (
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

// Verb says what an [Op] does.
type Verb string

// The steps. Each call of a step's function returns a value that no other call does.
const (
	Step Verb = "step"
	// Flaky fails on its first attempt, and is retried.
	Flaky Verb = "flaky"
	Once  Verb = "once"
	// Tx adds a row to the ledger table, in a transactional step.
	Tx Verb = "tx"
	// Shaky fails half of the time, and its run with it. The caller retries the run.
	Shaky Verb = "shaky"
	// Doomed always fails, and the script goes on.
	Doomed Verb = "doomed"
	// Crash kills its process.
	Crash Verb = "crash"
)

// The other operations.
const (
	Sleep Verb = "sleep"
	// Receive takes the next signal.
	Receive Verb = "receive"
	// Drained looks for a signal that should not be there.
	Drained Verb = "drained"
	// Race races the next signal, a timer and a branch that does Ops. It then waits for both branch and signal.
	Race Verb = "race"
	// Parallel does each of Ops in a branch.
	Parallel Verb = "parallel"
	// Child does Ops in a child run.
	Child Verb = "child"
	// Emit appends its name to the run's stream.
	Emit Verb = "emit"
	// Continue does the rest of the script after continuing as new.
	Continue Verb = "continue"
	// Block waits to be cancelled.
	Block Verb = "block"
)

// Op is one operation of a script.
type Op struct {
	Do Verb
	// Name is unique within its run, and has no slash.
	Name string
	// Gated steps first wait for their process's gate to open.
	Gated bool `json:",omitzero"`
	// Takes is how long a step works, or a timer lasts.
	Takes time.Duration `json:",omitzero"`
	Ops   []Op          `json:",omitzero"`
	Edit  Edit          `json:",omitzero"`
}

// hasValue reports whether the operation has a value of its own in its run's result.
func (op *Op) hasValue() bool { return op.Do != Child && op.Do != Parallel && op.Do != Continue }

// Script is a run's input.
type Script struct {
	Ops []Op
	// Carried is what earlier rounds saw.
	Carried Values `json:",omitzero"`
}

// Values is a run's result: what it and its children saw, by each operation's path.
type Values map[string]string

// The queues. Only runs with a key go to LimitedQueue.
const (
	MainQueue    = "main"
	LimitedQueue = "limited"
)

const (
	cleanupStep = "cleanup"
	// failingStep names every Shaky and Doomed step, so that a retry can't tell them apart by name, any more than by code.
	failingStep = "failing"
	// winnerSuffix extends a race's path to that of its winner.
	winnerSuffix = ".winner"
)

// The workflow, its signal and stream, and the limits of LimitedQueue.
var (
	Workflow = durable.Workflow[Script, Values]{Name: "Script", Queue: MainQueue}
	Note     = durable.Signal[string]{Name: "note"}
	Output   = durable.Stream[string]{Name: "output"}
	Limits   = durable.Limits{Concurrency: 4, PerKey: 2, Rate: 6, Period: 300 * time.Millisecond}
)

// errPlanned is the failure of a Shaky or Doomed step. Its message is the call's value.
var errPlanned = &durable.Error{Code: "PLANNED"}

func pathOf(uid, name string) string { return uid + "/" + name }

// walk visits every operation below a run, in the script's order. A child's uid is its path.
func walk(uid string, ops []Op, visit func(path string, op Op)) {
	for _, op := range ops {
		path := pathOf(uid, op.Name)
		if visit(path, op); op.Do == Child {
			walk(path, op.Ops, visit)
		} else {
			walk(uid, op.Ops, visit)
		}
	}
}
