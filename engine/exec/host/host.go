// Package host is the one interface between the replay of a run and the rest of the engine, with what passes through it.
package host

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/engine/store"
)

// Host does an execution's writes, each on condition that the run is still the execution's own.
// Its methods are called from many goroutines, and return once the write has committed.
//
// Those that take a record fill in its time, and report whether the run has a cancel or a pause.
// An error that is an [*Ending] ends the execution. Any other is the operation's own.
type Host interface {
	// Append commits a record.
	Append(record *store.Record) (interrupted bool, err error)
	// AppendInTx opens a step's transaction, calls the step, and commits the record that it returns with its writes.
	// It does so again if the transaction fails through no fault of the step's.
	AppendInTx(ctx context.Context, begin BeginTx, call func() (*store.Record, error)) (interrupted bool, err error)
	// StartChild creates a child together with a record, whose outcome it fills in.
	StartChild(record *store.Record, child store.Start, detached bool) (interrupted bool, err error)
	// Publish stores items together with a record, which may be nil.
	Publish(record *store.Record, items []store.Publication) (interrupted bool, err error)
	// Reply stores the value of a record, together with it, as the answer to an update.
	Reply(record *store.Record, call store.Call) (interrupted bool, err error)
	// Apply makes an effect together with a record, whose outcome it fills in.
	Apply(record *store.Record, effect Effect) (interrupted bool, err error)
	// Refresh makes a change to the run's row, and reads the row and the messages that follow a Seq.
	Refresh(change Change, afterMessage int) (*Update, error)
	// ReadSignals fills in a page of those that [Update.Unread] has left in the store. It is called with the execution locked, so it must wait for no lock.
	ReadSignals(page *store.SignalPage) error
	// Park lets go of the run, unless its row has changed since the execution saw it. It then returns the update.
	Park(wait Wait) (*Update, error)
}

// Effect is a change to the store, of a type that the host has made.
type Effect any

// Intercepted is the failure of a transactional step that has interceptors.
type Intercepted struct {
	// Given is what they returned. Own is the function's error, which alone says what became of the transaction.
	Given, Own error
}

func (e *Intercepted) Error() string { return e.Given.Error() }
func (e *Intercepted) Unwrap() error { return e.Given }

// BeginTx opens the transaction of a transactional step.
type BeginTx func(ctx context.Context) (store.StepTx, error)

// Update is a run's row at a time on the store's clock, with the history that the execution has yet to read.
type Update struct {
	Row     store.Row
	Now     time.Time
	History store.History
	// Unread is set in an execution's first update if History leaves those signals out.
	Unread *store.Unread
	// Linger is how long the host now waits for a message before it parks the run.
	Linger time.Duration
}

// Change is what an execution asks to have set in its run's row. The zero value is nothing.
type Change struct {
	// Settle has cancels refused from now on, unless the run has one.
	Settle bool
	// Confirm notes that the execution's build has reached all the run's records, and stores Position.
	Confirm  bool
	Position *store.Position
	// Tickets joins or leaves the lines of locks.
	Tickets *store.TicketChange
	// LastRecord is the Seq of the journal's last record.
	LastRecord int
}

// Wait is what an execution's branches, all blocked, wait for.
type Wait struct {
	// Topics are those of the messages that would wake it. With More the list is partial, and any message does.
	Topics []string
	More   bool
	WakeAt time.Time
	// Brief has the host only linger, and return an update even if nothing has changed.
	Brief bool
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

// Add has a message on a topic wake the run. shape is that of the type that a signal would be read as, if any.
func (w *Wait) Add(topic, shape string) {
	name := strings.TrimPrefix(topic, store.SignalPrefix)
	switch {
	case slices.Contains(w.Topics, topic):
		if w.Expects[name] != shape {
			delete(w.Expects, name) // Two branches would read it as different types.
		}
	case len(w.Topics) == store.MaxWaitingOn:
		w.More = true
	default:
		if w.Topics = append(w.Topics, topic); shape != "" {
			if w.Expects == nil {
				w.Expects = map[string]string{}
			}
			w.Expects[name] = shape
		}
	}
}
