package service

import (
	"context"
	"encoding/json"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/async"
)

// TerminationsLookBack is how far back a new process looks for terminated runs, in case none was there to see them.
const TerminationsLookBack = 7 * 24 * time.Hour

// ErrCleaningUp refuses the deletion of a run whose termination has yet to be reported.
var ErrCleaningUp = durabletype.ErrConflict.Withf("the run was terminated, and a worker has yet to see it cleaned up; try again shortly")

// Termination is what an engine knows of a run that was terminated.
type Termination struct {
	Run     catalog.Run
	Failure *durabletype.Error
	// Results are the values of its steps, as far as they were recorded.
	Results map[string]json.RawMessage
	// Attempt counts the calls of [Backend.ReportTermination] for it, from 1.
	Attempt int
}

// ReportTermination ends what shows a terminated run as open: the record that its steps keep, its parent's wait and
// its task. It releases nothing. An engine repeats it until it succeeds.
func (b *Backend) ReportTermination(ctx context.Context, t Termination) error {
	entry, err := b.entry(t.Run.Workflow)
	if err != nil {
		return err
	}
	for _, step := range entry.Steps {
		if step.AfterTermination {
			if err := b.callAfterTermination(ctx, step.Name, t); err != nil {
				return err
			}
		}
	}
	if t.Run.IsChild() {
		if reply := b.notifyParent(ctx, t.Run); reply.Retryable {
			return reply.Failure
		}
	}
	if entry.Halts == nil {
		return nil
	}
	return entry.Halts.ProjectTermination(ctx, t.Run, t.Failure)
}

// callAfterTermination calls a step until it answers. It sleeps through the step's waits, and keeps its state in memory.
func (b *Backend) callAfterTermination(ctx context.Context, step string, t Termination) error {
	in := stepcall.Invocation{
		Run: t.Run, Step: step, Attempt: t.Attempt, Results: t.Results, Outcome: catalog.Outcome{Status: durabletype.Cancelled, Failure: t.Failure},
	}
	for {
		reply := b.Invoke(ctx, in, stepcall.Progress{Save: func(context.Context, json.RawMessage) error { return nil }})
		switch {
		case reply.Retryable:
			return reply.Failure
		case reply.Wait == nil:
			return ctx.Err() // A refusal has been logged, and would only be repeated.
		case !async.Sleep(ctx, max(reply.Wait.For, time.Until(reply.Wait.Until))):
			return ctx.Err()
		}
		in.State, in.Woke = reply.State, catalog.Wake{Timer: true}
	}
}
