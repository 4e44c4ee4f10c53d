package durable

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/durable/internal/option"
	"github.com/datalayer/datalayer-durable/engine/effects"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// Workflow names a function that survives crashes, and gives its types. It is all that a program
// needs in order to start one. In and Out are stored as JSON.
type Workflow[In, Out any] struct {
	Name string
	// Queue defaults to "default".
	Queue string
	// AlwaysRuns has the function called even if the run is cancelled before it begins, so that it
	// can report its ending. By default such a run ends at once.
	AlwaysRuns bool
}

func (w Workflow[In, Out]) queue() string { return cmp.Or(names.Queue(w.Queue), defaultQueue) }

func (w Workflow[In, Out]) describe(v option.Verb, uid string, input In, options []Option) (settings, error) {
	s, err := gather(v, options)
	s.UID, s.Workflow, s.Queue, s.Input, s.AlwaysRuns = uid, w.Name, cmp.Or(names.Queue(s.Queue), w.queue()), input, w.AlwaysRuns
	return s, err
}

// Start stores a run, and returns once that has committed. If a run of this workflow has the uid, it
// returns that one instead. An empty uid gets a fresh one. Here and in every other call, the space around a uid is ignored.
func (w Workflow[In, Out]) Start(ctx context.Context, client *Client, uid string, input In, options ...Option) (*Run[Out], error) {
	return w.start(ctx, client, nil, uid, input, options)
}

// StartTx is Start inside the caller's transaction: the run exists if, and when, that commits.
func (w Workflow[In, Out]) StartTx(ctx context.Context, client *Client, tx pgx.Tx, uid string, input In, options ...Option) (*Run[Out], error) {
	joined, err := client.join(tx)
	if err != nil {
		return nil, err
	}
	return w.start(ctx, client, joined, uid, input, options)
}

func (w Workflow[In, Out]) start(ctx context.Context, client *Client, tx store.Tx, uid string, input In, options []Option) (*Run[Out], error) {
	start, err := w.describe(option.Start, uid, input, options)
	if err != nil {
		return nil, err
	}
	started, err := client.engine.Start(ctx, tx, start.Start)
	if err == nil && started.Workflow != w.Name {
		return nil, ErrUIDTaken.Withf("the uid %q belongs to a run of %s", uid, started.Workflow)
	}
	return newRun[Out](client, started, err)
}

// OrStart is the option by which a signal or an update starts this workflow, in the same commit, unless its uid has an open run.
// If a run ends without having read such a message, that starts the next. It takes the options of a start.
func (w Workflow[In, Out]) OrStart(input In, options ...Option) Option {
	start, err := w.describe(option.Start, "", input, options)
	return orStart(&start.Start, err)
}

func orStart(start *store.Start, problem error) Option {
	return Option{"OrStart", []option.Verb{option.Send, option.SendFrom, option.CallFrom}, func(s *settings) { s.OrStart, s.Problem = start, problem }}
}

// Run returns a handle on the run that has a uid, without checking that there is one.
func (w Workflow[In, Out]) Run(client *Client, uid string) *Run[Out] {
	return &Run[Out]{UID: uid, Workflow: w.Name, Existed: true, client: client}
}

// Child starts a run from inside another, once, however often the caller replays. Cancelling the
// parent cancels the child, unless it was started under [Context.WithoutCancel]; otherwise the child
// outlives a parent that doesn't wait for it. [OnParentEnd] changes that. The uid may be empty, and must not be in use.
// It has its parent's labels and priority, and on the same queue its key, except where options give others.
func (w Workflow[In, Out]) Child(ctx Context, uid string, input In, options ...Option) (*Future[Out], error) {
	start, err := w.describe(option.Child, names.Replayed(uid), input, options)
	if err != nil {
		return nil, err
	}
	child, err := ops.StartChild(ctx.branch, start.Start, ctx.ignoresCancel, start.Edit.Added)
	if err != nil {
		return nil, err
	}
	return &Future[Out]{child: child}, nil
}

// Call starts a child and waits for its result.
func (w Workflow[In, Out]) Call(ctx Context, uid string, input In, options ...Option) (result Out, err error) {
	child, err := w.Child(ctx, uid, input, options...)
	if err != nil {
		return result, err
	}
	return child.Wait(ctx)
}

// ContinueAsNew returns the error by which this workflow's function has itself called again, with a new
// input and an empty history. The run keeps its uid, its deadline and the signals it has not received.
// Its children go on, and [Workflow.FindChild] finds them again.
// Returned by another workflow's function, it stalls that run with [ErrMisuse].
func (w Workflow[In, Out]) ContinueAsNew(input In) error {
	return &host.Continuation{Workflow: w.Name, Input: input}
}

// LastResult returns the result of the latest earlier run of this uid, or of this run's schedule, that had completed when
// this one was started, and reports whether there was one. Once a run has called it, results of up to 16 KiB are
// passed on as copies, which outlast their runs. It returns [ErrNotFound] if that run has been deleted and left none.
func (w Workflow[In, Out]) LastResult(ctx Context) (result Out, found bool, err error) {
	found, err = effects.LastResult(ctx.branch, w.Name, &result)
	return result, found, err
}

// EndCancelled returns the error by which a workflow's function ends its own run as cancelled.
func EndCancelled(reason string) error { return &host.SelfCancel{Reason: reason} }

// Run is a handle on a run.
type Run[Out any] struct {
	UID      string
	Workflow string
	// Existed is set if the call that returned the handle found the run, and did not create it.
	Existed bool

	client *Client
	id     store.ID
}

func newRun[Out any](client *Client, started store.Started, err error) (*Run[Out], error) {
	if err != nil {
		return nil, err
	}
	return &Run[Out]{UID: started.UID, Workflow: started.Workflow, Existed: started.Existed, client: client, id: started.ID}, nil
}

// Result waits for the run to end, through any outage, until ctx does. A run that failed or was
// cancelled gives its [*Error]. One that stalls gives [ErrStalled], and can be waited for again after its repair.
func (r *Run[Out]) Result(ctx context.Context) (Out, error) {
	var result Out
	ref := store.Ref{ID: r.id}
	if r.id == (store.ID{}) {
		ref.UID = r.UID
	}
	err := r.client.engine.Result(ctx, ref, &result)
	return orZero(&result, err)
}

// orZero hides a value that a failed decoding may have half filled.
func orZero[T any](value *T, err error) (zero T, _ error) {
	if err != nil {
		return zero, err
	}
	return *value, nil
}
