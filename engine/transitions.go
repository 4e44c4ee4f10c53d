package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// This file is the state machine: every change of a run's status is made here.

const maxRetired = 20

// MaxCrashes is how many workers may die under a run, with no step recorded between, before it is quarantined.
const MaxCrashes = 5

// move sets a run's status, and clears what belonged to the one it had.
func (t *txn) move(r *row, status durabletype.Status) {
	if r.Status == durabletype.Running || status == durabletype.Running {
		r.Epoch++
	}
	if r.Status != status {
		r.UpdatedAt = t.now
	}
	r.Status = status
	r.Executor, r.Route, r.Held, r.Ring = "", "", false, false
	r.WakeAt, r.WaitingOn, r.WaitingOnMore = time.Time{}, nil, false
	t.touch(r)
}

// enqueue makes an open run due. A paused one waits for its resume instead.
func (t *txn) enqueue(r *row) {
	if r.Paused {
		t.move(r, durabletype.Waiting)
		return
	}
	if r.Route == "" {
		r.UpdatedAt, r.QueuedAt = t.now, t.now
	}
	t.move(r, durabletype.Queued)
	t.fleet.address(&r.Row)
	r.Ring = !r.Held
}

// requeue is enqueue for a run that was interrupted. It has had its turn, so it goes ahead of younger runs.
func (t *txn) requeue(r *row) {
	t.enqueue(r)
	r.QueuedAt = r.CreatedAt
}

// postpone keeps a queued run from being claimed for a while.
func (t *txn) postpone(r *row, delay time.Duration) {
	t.move(r, durabletype.Queued)
	r.WakeAt = t.now.Add(delay)
}

// park leaves a run waiting for messages on topics, or for wakeAt.
func (t *txn) park(r *row, on blockers) {
	t.move(r, durabletype.Waiting)
	r.WaitingOn, r.WaitingOnMore, r.WakeAt = on.topics, on.more, on.wakeAt
	r.Crashes = 0
}

// alert has an open run look at its row and inbox, wherever it is.
func (t *txn) alert(r *row) {
	switch r.Status {
	case durabletype.Waiting:
		t.enqueue(r)
	case durabletype.Running:
		t.notify(Topic{topicChanged, r.ID})
	}
}

func (t *txn) deliver(r *row, message Message) {
	r.Inbox++
	r.InboxBytes += message.size()
	t.touch(r)
	message.Seq, message.At = r.Inbox, t.now
	t.batch.Deliveries = append(t.batch.Deliveries, Delivery{r.ID, message})
	if r.Status != durabletype.Waiting || r.WaitingOnMore || slices.Contains(r.WaitingOn, message.Topic) {
		t.alert(r)
	}
}

// end finishes a run and tells its parent, whose lock must have been asked for.
// An accepted cancel decides the ending, whatever the body returned.
func (t *txn) end(r *row, outcome Outcome) {
	status := durabletype.Completed
	switch {
	case r.Cancel != nil:
		status, outcome = durabletype.Cancelled, t.failed(r.Cancel.Failure())
	case outcome.Failure != "":
		status = durabletype.Failed
	}
	t.move(r, status)
	r.Outcome, r.Deadline, r.Paused, r.Crashes = outcome, time.Time{}, false, 0
	t.announce(Topic{topicEnded, r.ID}, &outcome)
	if observer := t.engine.options.Observer; observer != nil {
		t.then(func() error { observer.Ended(r.Workflow, status); return nil })
	}
	// A parent that failed may be retried.
	if parent := t.rows[r.Parent]; parent != nil && (!parent.Status.Ended() || parent.Status == durabletype.Failed) {
		report := Message{Topic: childTopic(r.ID), Key: fmt.Sprintf("%s@%d", childTopic(r.ID), r.Generation), Outcome: outcome}
		if parent.InboxBytes+outcome.size() > durabletype.MaxHistoryBytes {
			report.Outcome = t.failed(durabletype.ErrTooLarge.Withf("the result of %s doesn't fit in its parent's history", r.UID))
		}
		t.deliver(parent, report)
	}
}

func (t *txn) failed(failure *durabletype.Error) Outcome {
	return Outcome{Failure: t.engine.payloads.encodeFailure(failure)}
}

// cancel accepts a request to stop an open run, unless it has one or is settled.
// The parent's lock must have been asked for.
func (t *txn) cancel(r *row, request CancelRequest) {
	if r.Status.Ended() || r.Cancel != nil || r.Settled {
		return
	}
	request.At = t.now
	r.Cancel, r.Cascade, r.Paused, r.Deadline = &request, r.HasChildren, false, time.Time{}
	t.touch(r)
	switch {
	case t.cancelEnds(r):
		t.end(r, Outcome{}) // It never began, so it has nothing to clean up.
	case r.Status == durabletype.Queued && r.Route == "":
		t.enqueue(r)
	default:
		t.alert(r)
	}
}

func (*txn) cancelEnds(r *row) bool { return r.Epoch == 0 && !r.AlwaysRuns }

func (*txn) recoveryEnds(r *row) bool { return r.Crashes+1 >= MaxCrashes }

// recover takes a run from a dead executor. The parent's lock must have been asked for.
func (t *txn) recover(r *row) {
	if r.Crashes++; r.Crashes < MaxCrashes {
		t.requeue(r)
		return
	}
	t.end(r, t.failed(durabletype.ErrQuarantined.Withf(
		"this run lost its worker, or its transaction's connection, %d times in a row; retry it once the cause is fixed", r.Crashes)))
}

// retire closes the run's current generation.
func (t *txn) retire(r *row, retired Retirement) {
	retired.Number, retired.Version, retired.RetiredAt = r.Generation, r.Version, t.now
	r.Generation++
	r.Retired = append(slices.Clone(r.Retired[max(0, len(r.Retired)-maxRetired+1):]), retired)
	t.touch(r)
}

// soon reports whether something due after d could be missed by the next poll.
func (t *txn) soon(d time.Duration) bool { return d < 2*t.engine.options.IdlePoll }
