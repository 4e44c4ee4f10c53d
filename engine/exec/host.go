package exec

import (
	"context"
	"log/slog"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Host does an execution's writes, each on the case that the run is still the execution's own.
// Its methods are called from many goroutines, and return once the write has committed.
//
// Those that take a record fill in its time, and report whether the run has a cancel or a pause.
// An error that is an [*Ending] ends the execution. Any other is the operation's own.
type Host interface {
	// Append commits a record.
	Append(record *store.Record) (interrupted bool, err error)
	// AppendInTx opens a step's transaction, calls the step, and commits the record that it returns with its writes.
	AppendInTx(ctx context.Context, begin BeginTx, call func() (*store.Record, error)) (interrupted bool, err error)
	// StartChild creates a child together with a record, whose outcome it fills in.
	StartChild(record *store.Record, child store.Start, detached bool) (interrupted bool, err error)
	// Publish stores items together with a record, or, from inside a step, with none.
	Publish(record *store.Record, items []store.Publication) (interrupted bool, err error)
	// Refresh makes a change to the run's row, and reads the row and the messages that follow a Seq.
	Refresh(change Change, afterMessage int) (*Update, error)
	// Park lets go of the run, unless its row has changed since the execution saw it. It then returns the update.
	Park(wait Wait) (*Update, error)
}

// BeginTx opens the transaction of a transactional step.
type BeginTx func(ctx context.Context) (store.StepTx, error)

// Update is a run's row at a time on the store's clock, with the history that the execution has yet to read.
type Update struct {
	Row     store.Row
	Now     time.Time
	History store.History
}

// Change is what an execution asks to have set in its run's row. The zero value is nothing.
type Change struct {
	// Settle has cancels refused from now on, unless the run has one.
	Settle bool
	// Progressed clears the count of workers lost under the run.
	Progressed bool
	// Confirm notes that the execution's build has reached all the run's records, and stores Position.
	Confirm  bool
	Position *store.Position
}

// Wait is what an execution's branches, all blocked, wait for.
type Wait struct {
	// Topics are those of the messages that would wake it. With More the list is partial, and any message does.
	Topics []string
	More   bool
	WakeAt time.Time
	// Expects has the shapes of the signals among the topics, by name.
	Expects map[string]string
	// Position is nil if the run's stored one still holds.
	Position *store.Position

	// LastMessage and Cancelled are what the execution knows of the row.
	LastMessage int
	Cancelled   bool
	// Bytes estimates the memory that the execution holds.
	Bytes int
}

// Body is a workflow's code. decode fills in its input, or stalls the run.
type Body func(root *Branch, decode func(input any)) (result any, err error)

// StepFunc is a step's code.
type StepFunc = func(ctx context.Context) (any, error)

// Config is what the executions of one worker share.
type Config struct {
	// Build identifies the code. It is exact only for runs whose records it has reached before.
	Build    string
	Coder    payload.Coder
	Observer durabletype.Observer
	Logger   *slog.Logger
	// StepContext has the values that each step's context carries.
	StepContext context.Context
	// StepGrace and AtMostOnceGrace are how long a drain waits for steps in flight.
	StepGrace, AtMostOnceGrace time.Duration
	// Intercept, if set, is called in place of each step's function. It is for tests.
	Intercept func(ctx context.Context, step string, run StepFunc) (any, error)
}
