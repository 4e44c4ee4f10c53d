package store

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/trace"

	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
)

// Record is one execution and all that is kept about it. It is safe for concurrent use.
type Record struct {
	store           *Store
	account, id     string
	waitsOutOutages atomic.Bool

	mu      sync.Mutex
	current execution.Execution
	// events is how many events there are known to be, at least.
	events int
	// acknowledgements are those read so far. They never change.
	acknowledgements []execution.Acknowledgement
}

// WaitOutOutages makes the record's methods wait out a Solr outage, for as long as
// their context lasts. It is for a caller who could not observe the same thing again.
func (r *Record) WaitOutOutages() { r.waitsOutOutages.Store(true) }

// Execution returns the execution as it was last read or written.
func (r *Record) Execution() execution.Execution {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current
}

func (r *Record) remember(e execution.Execution, err error) (execution.Execution, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil && !r.current.Status.Terminal() { // a slower, earlier read must not undo an ending
		r.current = e
	}
	return r.current, err
}

// Refresh reads the execution again.
func (r *Record) Refresh(ctx context.Context) (execution.Execution, error) {
	e, err := read[execution.Execution](ctx, r, r.store.executions, r.ownID())
	return r.remember(e.value, err)
}

// change is the only way an execution is rewritten, and no caller touches its root, parent or depth.
func (r *Record) change(ctx context.Context, apply func(*execution.Execution) (changed bool)) (execution.Execution, error) {
	return r.remember(update(ctx, r, r.store.executions, r.ownID(), false, func(e *execution.Execution) {
		if apply(e) {
			e.UpdatedAt = execution.Now()
		}
	}))
}

// Append gives the event its id, sequence, time and correlation fields, and stores it.
func (r *Record) Append(ctx context.Context, event execution.Event) error {
	r.mu.Lock()
	e, known := r.current, r.events
	r.mu.Unlock()
	event.ID = "evt_" + strings.ReplaceAll(uuid.NewString(), "-", "")
	event.RootID, event.ExecutionID, event.ParentID = e.RootID, e.ID, e.ParentID
	event.AgentID, event.SessionID, event.Protocol = execution.Text(e.Agent.ID), e.Agent.SessionID, execution.Text(e.Agent.Protocol)
	event.Traceparent = e.Trace.Traceparent
	sequence, err := push(ctx, r, r.store.events, known, func(n int) execution.Event {
		event.Sequence, event.EmittedAt = n, execution.Now()
		return event
	})
	if err != nil {
		return err
	}
	r.sawEvents(sequence)
	trace.SpanFromContext(ctx).AddEvent(string(event.Type))
	return nil
}

func (r *Record) sawEvents(sequence int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = max(r.events, sequence)
}

// EachEvent visits the events after a sequence number, in order.
func (r *Record) EachEvent(ctx context.Context, after int, visit func(execution.Event)) error {
	return each(ctx, r, r.store.events, after, page, func(event stored[execution.Event]) {
		r.sawEvents(event.value.Sequence)
		visit(event.value)
	})
}

// LastSequence returns the sequence number of the newest event.
func (r *Record) LastSequence(ctx context.Context) (int, error) {
	r.mu.Lock()
	known := r.events
	r.mu.Unlock()
	return r.length(ctx, r.store.events, known)
}

// Acknowledge stores a milestone or the receipt of a command, and its event. A repeat is kept too, and moves nothing.
func (r *Record) Acknowledge(ctx context.Context, ack execution.Acknowledgement) error {
	ctx, cancel := WithGrace(ctx)
	defer cancel()
	ack.ExecutionID, ack.AcknowledgedAt = r.id, execution.Now()
	earlier, err := r.Acknowledgements(ctx)
	if err != nil {
		return err
	}
	if _, err := push(ctx, r, r.store.acknowledgements, len(earlier), func(int) execution.Acknowledgement { return ack }); err != nil {
		return err
	}
	r.store.measures.acknowledged(ctx, r, ack, earlier)
	return r.Append(ctx, execution.Event{Type: execution.Acknowledged, AttemptID: ack.AttemptID, Acknowledgement: &ack, Message: ack.Detail})
}

// Acknowledgements returns the acknowledgements in the order they were stored.
func (r *Record) Acknowledgements(ctx context.Context) ([]execution.Acknowledgement, error) {
	r.mu.Lock()
	acks := slices.Clip(r.acknowledgements)
	r.mu.Unlock()
	err := each(ctx, r, r.store.acknowledgements, len(acks), page, func(ack stored[execution.Acknowledgement]) { acks = append(acks, ack.value) })
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(acks) > len(r.acknowledgements) {
		r.acknowledgements = acks
	}
	return slices.Clone(acks), err
}

// Attempts returns the attempts, by number.
func (r *Record) Attempts(ctx context.Context) ([]execution.Attempt, error) {
	return values[execution.Attempt](ctx, r, r.store.attempts, singly)
}

// Attempt returns one attempt, or ErrNotFound.
func (r *Record) Attempt(ctx context.Context, number int) (execution.Attempt, error) {
	attempt, err := read[execution.Attempt](ctx, r, r.store.attempts, r.entryID(r.store.attempts, number))
	return attempt.value, err
}

// BeginAttempt records an attempt, unless that was done before, and makes it the current one.
func (r *Record) BeginAttempt(ctx context.Context, number int, resumedFrom string) error {
	ctx, cancel := WithGrace(ctx)
	defer cancel()
	e := r.Execution()
	attempt := execution.Attempt{
		ID: execution.AttemptID(r.id, number), ExecutionID: r.id, Number: number, AgentID: e.Agent.ID, Protocol: e.Agent.Protocol,
		ResumedFrom: execution.Text(resumedFrom), State: execution.Assigned,
	}
	if err := insert(ctx, r, r.store.attempts, number, attempt); err != nil && !errors.Is(err, solr.ErrConflict) {
		return err
	}
	_, err := r.change(ctx, func(e *execution.Execution) bool {
		if e.AttemptCount >= number {
			return false
		}
		e.CurrentAttemptID, e.AttemptCount = execution.Text(attempt.ID), number
		return true
	})
	return err
}

// UpdateAttempt changes an attempt. change may run more than once.
func (r *Record) UpdateAttempt(ctx context.Context, number int, change func(*execution.Attempt)) (execution.Attempt, error) {
	return update(ctx, r, r.store.attempts, r.entryID(r.store.attempts, number), false, change)
}

// Learn records the ids under which the worker knows an attempt.
func (r *Record) Learn(ctx context.Context, number int, taskID, sessionID string) error {
	ctx, cancel := WithGrace(ctx)
	defer cancel()
	session := execution.Text(sessionID)
	_, err := r.UpdateAttempt(ctx, number, func(a *execution.Attempt) { a.ProtocolTaskID, a.SessionID = execution.Text(taskID), session })
	if err != nil || session == "" {
		return err
	}
	_, err = r.change(ctx, func(e *execution.Execution) bool {
		if e.AttemptCount != number {
			return false
		}
		e.Agent.SessionID = session
		return true
	})
	return err
}

// Reached reports whether an attempt has a milestone among acks.
func Reached(acks []execution.Acknowledgement, attemptID string, kinds ...execution.Milestone) bool {
	return slices.ContainsFunc(acks, func(ack execution.Acknowledgement) bool {
		return string(ack.AttemptID) == attemptID && ack.Command == "" && slices.Contains(kinds, ack.Kind)
	})
}
