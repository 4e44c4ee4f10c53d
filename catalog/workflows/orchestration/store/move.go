package store

import (
	"cmp"
	"context"
	"errors"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
)

// Change is what goes with a move.
type Change struct {
	// Attempt is the number of the attempt that observed the move, or 0. Only the current attempt moves an execution.
	Attempt     int
	Message     string
	Error       *execution.Error
	Usage       *execution.Usage
	ApprovalUID string
}

func (r *Record) attemptID(number int) execution.Text {
	if number == 0 {
		return ""
	}
	return execution.Text(execution.AttemptID(r.id, number))
}

// Observe applies a move. If the lifecycle refuses it, that is recorded as an invalid_transition event, and is no error.
func (r *Record) Observe(ctx context.Context, change Change, move execution.Move) (moved bool, err error) {
	if moved, err = r.Try(ctx, change, move); moved || err != nil {
		return moved, err
	}
	e := r.Execution()
	refusal := execution.Errorf(execution.InvalidTransition, "An execution that is %s does not take %q.", e.Status, move)
	if change.Attempt != 0 && change.Attempt != e.AttemptCount {
		refusal.Message = "An attempt that has been replaced no longer moves the execution."
	}
	refusal.Details = execution.Data{"state": e.Status, "event": move}
	return false, r.Append(ctx, execution.Event{Type: execution.Errored, AttemptID: r.attemptID(change.Attempt), Error: refusal, Message: execution.Text(refusal.Message)})
}

// Try applies the first of moves that the lifecycle accepts, and does nothing if it accepts none.
func (r *Record) Try(ctx context.Context, change Change, moves ...execution.Move) (moved bool, err error) {
	ctx, cancel := WithGrace(ctx)
	defer cancel()
	var event execution.Event
	var after execution.Execution
	_, err = r.change(ctx, func(e *execution.Execution) bool {
		moved = false
		if change.Attempt != 0 && change.Attempt != e.AttemptCount {
			return false
		}
		for _, move := range moves {
			if next, ok := e.Status.After(move); ok {
				event = execution.Event{PreviousState: new(e.Status), Move: &move, ApprovalUID: execution.Text(change.ApprovalUID)}
				e.Status, e.StatusMessage, e.Error = next, execution.Text(change.Message), change.Error
				after, moved = *e, true
				break
			}
		}
		return moved
	})
	if err != nil || !moved {
		return false, err
	}
	return true, r.publish(ctx, after, event, change.Usage)
}

// publish follows a move with the writes that Solr can't make in the same transaction.
func (r *Record) publish(ctx context.Context, e execution.Execution, event execution.Event, usage *execution.Usage) error {
	if e.AttemptCount > 0 {
		_, err := r.UpdateAttempt(ctx, e.AttemptCount, func(a *execution.Attempt) {
			if a.EndedAt != nil {
				return
			}
			a.State, a.Error, a.Usage = e.Status, e.Error, cmp.Or(usage, a.Usage)
			if e.Status == execution.Running && a.StartedAt == nil {
				a.StartedAt = new(execution.Now())
			}
			if e.Status.Terminal() {
				a.EndedAt = new(execution.Now())
			}
		})
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	event.Type, event.State, event.AttemptID = execution.StateChanged, &e.Status, e.CurrentAttemptID
	event.Message, event.Error = e.StatusMessage, e.Error
	if err := r.Append(ctx, event); err != nil || !e.Status.Terminal() {
		return err
	}
	return r.store.measures.settled(ctx, r)
}

// EndingPublished reports whether an event says how the execution ended.
func (r *Record) EndingPublished(ctx context.Context) (published bool, err error) {
	err = r.EachEvent(ctx, 0, func(event execution.Event) {
		published = published || event.Type == execution.StateChanged && event.State != nil && event.State.Terminal()
	})
	return published, err
}

// PublishEnding finishes a terminal move whose writer was lost after saving the execution.
func (r *Record) PublishEnding(ctx context.Context) error {
	e := r.Execution()
	return r.publish(ctx, e, execution.Event{Move: new(e.Status.Ending())}, nil)
}
