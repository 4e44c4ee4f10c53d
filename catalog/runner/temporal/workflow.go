package temporal

import (
	"encoding/json"
	"errors"
	"reflect"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal/internal/lines"
	"github.com/datalayer/datalayer-durable/catalog/runner/walker"
	"github.com/datalayer/datalayer-durable/durable/durableotel"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// round is a workflow's input: a new run, or all that one carries when it continues as new.
type round struct {
	State    walker.State `json:"state"`
	Mailbox  mailbox      `json:"mailbox,omitzero"`
	Snapshot snapshot     `json:"standing,omitzero"`
}

// roundConfig is what a round takes from the worker that begins it. It is recorded, since a replay's may differ.
type roundConfig struct {
	Plan         plan   `json:"plan"`
	Version      string `json:"version"`
	HistoryLimit int    `json:"history_limit"`
}

// walk is the body of every workflow type.
func (e *Engine) walk(ctx workflow.Context, r round) (json.RawMessage, error) {
	info := workflow.GetInfo(ctx)
	name := info.WorkflowType.Name
	h := newHost(ctx, r, e.stepTimeout(e.entries[name]))
	h.member = lines.Member{Lines: e.lines(), Ctx: h.ctx, SleepUntil: h.sleepUntil}
	err := workflow.SideEffect(ctx, func(workflow.Context) any {
		return roundConfig{Plan: e.plans[name], Version: e.config.Version, HistoryLimit: e.config.HistoryLimit}
	}).Get(&h.config)
	if err != nil {
		return nil, err
	}
	entry := e.entries[name]
	if h.config.Plan.Digest != e.plans[name].Digest {
		entry = h.config.Plan.entry(name, entry.Queue)
	}
	if h.Snapshot.CreatedAt.IsZero() {
		h.Snapshot.Status, h.Snapshot.CreatedAt = durabletype.Queued, instant(info.WorkflowStartTime)
		h.State.Run.StartedAt, h.claimed = h.Snapshot.CreatedAt, true
	}
	h.Snapshot.moveTo(h.config.Version, h.now())
	h.readMail()

	switch err := walker.Walk(h, entry, &h.State); {
	case errors.Is(err, walker.ErrFull):
		if current := &h.State.Current; current.Woke.Lost && h.saved != nil {
			current.State = h.saved
		}
		h.publish()
		return nil, workflow.NewContinueAsNewError(h.ctx, name, h.round)
	case err != nil:
		return nil, err
	}
	if !workflow.IsReplaying(ctx) {
		durableotel.Global().Ended(name, h.State.Outcome.Status)
	}
	return h.end()
}

// end closes the workflow so that Temporal's own tools show the run's status too.
func (h *host) end() (json.RawMessage, error) {
	outcome := h.State.Outcome
	if outcome.Status == durabletype.Completed {
		h.publish()
		return outcome.Result, nil
	}
	if outcome.Status == durabletype.Cancelled {
		// As on the other engines, it is the run's steps that say where a cancel found it.
		outcome.Failure = catalog.Failure(catalog.CodeCancelled, "%s", outcome.Failure.Message)
	}
	h.Snapshot.Error = listed(outcome.Failure)
	h.publish()
	if outcome.Status == durabletype.Cancelled {
		return nil, temporal.NewCanceledError(outcome.Failure)
	}
	return nil, temporal.NewNonRetryableApplicationError(h.Snapshot.Error.Message, outcome.Failure.Code, nil, outcome.Failure)
}

// readMail admits what has arrived. A cancel made with Temporal's own tools counts as any other.
func (h *host) readMail() {
	for m := (message{}); h.mail.ReceiveAsync(&m); m = (message{}) {
		_ = h.Mailbox.admit(m) // the sender works the refusal out for itself
	}
	if h.cancelledOutside() {
		h.sawOutsideCancel = true
		_ = h.Mailbox.admit(message{Cancel: &wire.Cancellation{Reason: "cancelled in Temporal", RequestedBy: "temporal", RequestedAt: h.now()}})
	}
}

func (h *host) cancelledOutside() bool { return h.outer.Err() != nil && !h.sawOutsideCancel }

// publish records the run's snapshot if it has changed.
func (h *host) publish() {
	h.Snapshot.Reader = h.Mailbox.Reader
	if reflect.DeepEqual(h.Snapshot, h.published) {
		return
	}
	h.Snapshot.UpdatedAt = h.now()
	h.published = h.Snapshot
	if err := workflow.UpsertMemo(h.ctx, map[string]any{snapshotField: h.Snapshot}); err != nil {
		panic(err) // fails the workflow task, and not the run
	}
}

// sleepUntil is the only place where a run sleeps, which is what keeps the promise in mailbox's comment.
func (h *host) sleepUntil(done func() bool) {
	for !done() {
		h.publish()
		// It fails only when its context is cancelled, and h.ctx never is.
		_ = workflow.Await(h.ctx, func() bool { return done() || h.mail.Len() > 0 || h.cancelledOutside() })
		h.readMail()
	}
}
