package temporal

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"iter"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal/internal/bulkflow"
	"github.com/datalayer/datalayer-durable/catalog/runner/walker"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/backendrule"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// backend is the engine beneath package service, which has checked the arguments and signals that it is given.
type backend struct {
	*Engine
	*bulkflow.Actions
}

var _ api.Bulker = backend{}

// ask bounds a request by the call timeout, and translates Temporal's errors into ours.
func ask[T any](ctx context.Context, e *Engine, question func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, e.config.CallTimeout)
	defer cancel()
	answer, err := question(ctx)
	return answer, e.explain(err)
}

func (e *Engine) explain(err error) error {
	settings := e.config.Settings
	switch {
	case err == nil || is[*durable.Error](err) || is[*wire.Refusal](err):
		return err
	case is[*serviceerror.NotFound](err):
		return durable.ErrNotFound
	case is[*serviceerror.NamespaceNotFound](err):
		return wire.ErrUnavailable.Withf("the namespace %q does not exist on Temporal at %s: create it, or set DATALAYER_TEMPORAL_NAMESPACE",
			settings.Namespace, settings.Address)
	default:
		return wire.ErrUnavailable.Withf("Temporal at %s is unavailable: %v", settings.Address, err)
	}
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// Start implements api.Backend.
func (b backend) Start(ctx context.Context, req api.StartRequest) (wire.Run, error) {
	queue := cmp.Or(names.Queue(req.Queue), b.entries[req.Workflow].Queue)
	if err := backendrule.CheckQueue(queue, b.queues); err != nil {
		return wire.Run{}, err
	}
	if err := durabletype.CheckName("uid", req.UID); err != nil {
		return wire.Run{}, err
	}
	if err := checkSize(req.Arguments, MaxArguments); err != nil {
		return wire.Run{}, wire.ErrTooLarge.Withf("arguments are %v", err)
	}
	input := round{State: walker.State{Run: catalog.Run{
		UID: req.UID, Workflow: req.Workflow, Arguments: req.Arguments, StartedBy: req.Caller, Labels: req.Labels,
	}}}
	return ask(ctx, b.Engine, func(ctx context.Context) (wire.Run, error) {
		_, err := b.client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
			ID: req.UID, TaskQueue: queue, Memo: map[string]any{originField: origin{req.Caller, req.Labels}},
			WorkflowIDReusePolicy: enumspb.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
			WorkflowTaskTimeout:   b.workflowTaskTimeout(), WorkflowExecutionErrorWhenAlreadyStarted: true,
		}, req.Workflow, input)
		if line := input.State.Run.Line(); err == nil && line != "" {
			err = b.lines().Join(ctx, queue, line, req.UID)
		}
		if err != nil && !temporal.IsWorkflowExecutionAlreadyStartedError(err) {
			return wire.Run{}, err
		}
		run, err := b.Describe(ctx, req.UID)
		if errors.Is(err, durable.ErrNotFound) {
			return run, durable.ErrUIDTaken.Withf("another application's workflow in the namespace has this uid")
		}
		return run, err
	})
}

// workflowTaskTimeout is how long a run is held up by a worker that is lost between two steps.
func (e *Engine) workflowTaskTimeout() time.Duration {
	return min(max(e.config.DeadAfter, time.Second), 10*time.Second)
}

// Describe implements api.Backend.
func (b backend) Describe(ctx context.Context, uid string) (wire.Run, error) {
	return ask(ctx, b.Engine, func(ctx context.Context) (wire.Run, error) {
		r, err := b.read(ctx, uid)
		if err != nil {
			return wire.Run{}, err
		}
		one := []wire.Run{r.run}
		b.markUnserved(ctx, one)
		return one[0], nil
	})
}

// Signal implements api.Backend.
func (b backend) Signal(ctx context.Context, req api.SignalRequest) error {
	m := message{ID: rand.Text(), Name: req.Name, Payload: req.Payload, By: req.Caller, At: instant(time.Now()), Before: req.Before}
	digest := sha256.Sum256([]byte(req.Name + "\x00" + cmp.Or(req.IdempotencyKey, m.ID)))
	m.Key = base64.RawURLEncoding.EncodeToString(digest[:12])
	return b.send(ctx, req.UID, m)
}

// Cancel implements api.Backend.
func (b backend) Cancel(ctx context.Context, req api.CancelRequest) (wire.Ack, error) {
	if err := checkReason(req.Reason); err != nil {
		return wire.Ack{}, err
	}
	cancel := &wire.Cancellation{Reason: req.Reason, RequestedBy: req.Caller, RequestedAt: instant(time.Now())}
	return wire.Ack{}, b.send(ctx, req.UID, message{ID: rand.Text(), Cancel: cancel})
}

func checkReason(reason string) error {
	if len(reason) > api.MaxReason {
		return durable.ErrInvalid.Withf("the reason must be at most %d bytes", api.MaxReason)
	}
	return nil
}

// send stores a message, unless the history already shows it to be refused or a repeat. It returns the run's refusal, if any.
func (e *Engine) send(ctx context.Context, uid string, m message) error {
	_, err := ask(ctx, e, func(ctx context.Context) (struct{}, error) {
		r, err := e.read(ctx, uid)
		if err != nil {
			return struct{}{}, err
		}
		return struct{}{}, e.deliver(ctx, r, m)
	})
	return err
}

func (e *Engine) deliver(ctx context.Context, r *record, m message) error {
	if entry, known := e.entries[r.run.Workflow]; known {
		signal, _ := entry.Signal(m.Name)
		m.Once = signal.Once
	}
	if isNew, refusal := r.mailbox.check(m, r.ending != ""); !isNew {
		return refusal
	}
	// Not found means that the run has just ended, which its history is about to show.
	if err := e.client.SignalWorkflow(ctx, r.run.UID, "", messageSignal, m); err != nil && !is[*serviceerror.NotFound](err) {
		return err
	}
	if err := e.replay(ctx, r, m.ID); err != nil {
		return err
	}
	verdict, arrived := r.verdicts[m.ID]
	if !arrived {
		_, verdict = r.mailbox.check(m, true)
	}
	return verdict
}

var (
	_ api.Watcher = backend{}

	errUnpublished = wire.ErrUnsupported.Withf("runs on Temporal publish no state and no streams")
)

// AwaitEnd implements api.Watcher.
func (b backend) AwaitEnd(ctx context.Context, uid string) error {
	if _, err := ask(ctx, b.Engine, func(ctx context.Context) (wire.Run, error) {
		_, run, err := b.lookUp(ctx, uid)
		return run, err
	}); err != nil {
		return err
	}
	// Given the deadline, Temporal would poll in a tight loop through the last second, and could fail just before it.
	waiting, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, stop)()
	err := b.client.GetWorkflow(waiting, uid, "").Get(waiting, nil)
	if err == nil || is[*temporal.WorkflowExecutionError](err) {
		return nil
	}
	return cmp.Or(ctx.Err(), b.explain(err))
}

// State implements api.Watcher.
func (backend) State(context.Context, string, string) (json.RawMessage, error) {
	return nil, errUnpublished
}

// Follow implements api.Watcher.
func (backend) Follow(context.Context, string, string, int) iter.Seq2[wire.Event, error] {
	return func(yield func(wire.Event, error) bool) { yield(wire.Event{}, errUnpublished) }
}
