package transition

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// This file, with stall.go, is the state machine: every change of a run's status is made here.

// maxNotes bounds the generations, and the interventions, that a run describes.
const maxNotes = 20

// Move sets a run's status, and clears what belonged to the one it had.
func (t *Txn) Move(r *Run, status durabletype.Status) {
	if r.Status == durabletype.Running || status == durabletype.Running {
		r.Epoch++
	}
	r.Position = r.LastPosition()
	if r.Status != status {
		r.UpdatedAt = t.Now
	}
	r.Status = status
	r.Executor, r.Route, r.NeedsAdmission, r.NewJob = "", "", false, false
	r.WakeAt, r.WaitingOn, r.WaitingOnMore, r.Stall = time.Time{}, nil, false, nil
	t.Touch(r)
}

// Enqueue makes an open run due. One that is paused, or has a rule to pass, waits for that instead.
func (t *Txn) Enqueue(r *Run) {
	if r.Paused || t.holdBack(r) {
		t.Move(r, durabletype.Waiting)
		return
	}
	if r.Route == "" && !r.AwaitsRoom {
		r.UpdatedAt, r.QueuedAt = t.Now, t.Now
	}
	t.Move(r, durabletype.Queued)
	t.address(&r.Row)
	r.NewJob = !r.NeedsAdmission
}

// Requeue is Enqueue for a run that was interrupted. It has had its turn, so it goes ahead of younger runs.
func (t *Txn) Requeue(r *Run) {
	t.Enqueue(r)
	r.QueuedAt = r.CreatedAt
}

// Postpone keeps a queued run from being claimed for a while.
func (t *Txn) Postpone(r *Run, delay time.Duration) {
	t.Move(r, durabletype.Queued)
	r.WakeAt = t.Now.Add(delay)
}

// AwaitRoom postpones a run that a worker has no room for. It comes back to the place in its queue that it had.
func (t *Txn) AwaitRoom(r *Run, delay time.Duration) {
	t.Postpone(r, delay)
	if r.AwaitsRoom = true; t.soon(delay) {
		t.Notify(store.Notice{Kind: store.DueSoon})
	}
}

// Park leaves a run waiting for what it names.
func (t *Txn) Park(r *Run, topics []string, more bool, wakeAt time.Time) {
	t.Move(r, durabletype.Waiting)
	r.WaitingOn, r.WaitingOnMore, r.WakeAt = topics, more, wakeAt
	r.StalledOn = nil
	if r.Crashes > 0 && slices.ContainsFunc(topics, func(topic string) bool { return strings.HasPrefix(topic, store.RetryPrefix) }) {
		r.RecordedSinceCrash = true // The step's next attempt may kill a worker again.
	} else {
		r.NoteProgress()
	}
}

// Alert has an open run look at its row and inbox, wherever it is.
func (t *Txn) Alert(r *Run) {
	switch r.Status {
	case durabletype.Waiting:
		t.Enqueue(r)
	case durabletype.Running:
		t.Notify(store.Notice{Kind: store.RunChanged, ID: r.ID})
	}
}

// Deliver adds a message to a run's inbox, and wakes the run if it waits for that.
func (t *Txn) Deliver(r *Run, message store.Message) {
	r.Inbox++
	r.InboxBytes += message.Size()
	r.NoteMessage(&message)
	t.Touch(r)
	message.Seq, message.At = r.Inbox, t.Now
	t.Batch.Deliveries = append(t.Batch.Deliveries, r.Delivery(message))
	if r.Status != durabletype.Waiting || r.WaitingOnMore || slices.Contains(r.WaitingOn, message.Topic) {
		t.Alert(r)
	}
}

// End finishes a run and tells its parent, whose lock must have been asked for.
// An accepted cancel decides the ending, whatever the body returned.
func (t *Txn) End(r *Run, outcome store.Outcome) {
	status := durabletype.Completed
	switch {
	case r.Cancel != nil:
		status, outcome = durabletype.Cancelled, t.Failed(r.Cancel.Failure())
	case outcome.Failure != "":
		status = durabletype.Failed
	}
	t.Move(r, status)
	t.Leave(r, anyPlace)
	r.RulesPassed = 0
	r.ClearDeadline()
	r.Outcome, r.Paused = outcome, false
	r.CopyResult(outcome.Value)
	r.NoteProgress()
	r.Build, r.Position, r.Expects, r.StalledOn = "", nil, nil, nil
	t.announce(store.Notice{Kind: store.RunEnded, ID: r.ID}, &outcome)
	if r.HasChores() {
		t.AddChore(r)
	}
	if observer := t.runner.Observer; observer != nil {
		t.Then(func() { observer.Ended(r.Workflow, status) })
	}
	if parent := t.rows[r.Parent]; parent != nil && parent.MayGoOn() {
		t.Deliver(parent, t.Report(&r.Row, outcome, parent.InboxBytes))
	}
}

// AddChore lists a run among those that have left something for any worker to do.
func (t *Txn) AddChore(r *Run) {
	t.Batch.Chores = append(t.Batch.Chores, r.ID)
	t.Notify(store.Notice{Kind: store.ChoresToDo})
}

// Report is the message that tells a parent, whose inbox holds so many bytes, of its child's ending.
func (t *Txn) Report(child *store.Row, outcome store.Outcome, inboxBytes int) store.Message {
	if inboxBytes+outcome.Size() > durabletype.MaxHistoryBytes {
		outcome = store.Overflow(t.Failed(durabletype.ErrTooLarge.Withf("the run has no room for the outcome of its child %q, which is %s: a run's signals and "+
			"its children's outcomes hold at most %d bytes; have them return less, or use ContinueAsNew", child.UID, child.Status, durabletype.MaxHistoryBytes)).Failure)
	}
	topic := store.ChildTopic(child.ID)
	return store.Message{Topic: topic, Key: fmt.Sprintf("%s@%d", topic, child.Generation), Outcome: outcome}
}

// Failed is the outcome that holds a failure.
func (t *Txn) Failed(failure *durabletype.Error) store.Outcome {
	return store.Outcome{Failure: t.runner.Coder.EncodeFailure(failure)}
}

// Cancel accepts a request to stop an open run, unless it has one or is settled.
// The parent's lock must have been asked for.
func (t *Txn) Cancel(r *Run, request durabletype.Cancellation) {
	if r.Status.Ended() || r.Cancel != nil || r.Settled {
		return
	}
	request.At = t.Now
	r.ClearDeadline()
	r.Cancel, r.Cascade, r.Paused = &request, r.HasChildren, false
	t.Touch(r)
	switch {
	case t.CancelEnds(r):
		t.End(r, store.Outcome{}) // It never began, so it has nothing to clean up.
	case r.Status == store.Stalled:
		t.Unstall(r) // The way to its clean-up may avoid what it stalled on.
	case r.Status == durabletype.Queued && r.Route == "":
		t.Enqueue(r)
	default:
		t.Alert(r)
	}
}

// CancelEnds reports whether a cancel would end the run at once.
func (*Txn) CancelEnds(r *Run) bool { return !r.HasPast() && !r.AlwaysRuns }

// Retire closes the run's current generation.
func (t *Txn) Retire(r *Run, retired durabletype.Generation) {
	retired.Number, retired.Version, retired.RetiredAt = r.Generation, r.Version, t.Now
	r.Generation++
	r.Retired = latest(maxNotes, r.Retired, retired)
	t.Touch(r)
}

// Note adds to the run's interventions.
func (t *Txn) Note(r *Run, intervention store.Intervention) {
	r.Interventions = t.Noted(r.Interventions, intervention)
	t.Touch(r)
}

// Noted returns the latest of some interventions, and one more that happens now.
func (t *Txn) Noted(earlier []store.Intervention, intervention store.Intervention) []store.Intervention {
	intervention.At = t.Now
	return latest(maxNotes, earlier, intervention)
}

// latest returns a copy of a list with one more item, and without the oldest beyond a limit.
func latest[T any](limit int, list []T, item T) []T {
	return append(slices.Clone(list[max(0, len(list)-limit+1):]), item)
}

// soon reports whether something due after d could be missed by the next poll.
func (t *Txn) soon(d time.Duration) bool { return d < 2*t.runner.IdlePoll }

// Expired reports whether the run's deadline has come.
func (t *Txn) Expired(r *Run) bool { return !r.Deadline.IsZero() && !r.Deadline.After(t.Now) }

// RenewDeadline gives a run that has a time limit the whole of it again.
func (t *Txn) RenewDeadline(r *Run) {
	if r.GivenTime == 0 {
		return
	}
	if r.Deadline = t.Now.Add(r.GivenTime); t.soon(r.GivenTime) {
		t.Notify(store.Notice{Kind: store.DueSoon})
	}
}

// Fire acts on a run's deadline and timer, if they have come.
func (t *Txn) Fire(r *Run) {
	if t.Expired(r) {
		r.ClearDeadline()
		t.Touch(r)
		t.Cancel(r, durabletype.Cancellation{Expired: true})
	}
	if !r.WakeAt.IsZero() && !r.WakeAt.After(t.Now) {
		t.Enqueue(r)
	}
}

// Insert asks for a run to be created. It is queued, unless a worker has already marked it as its own.
func (t *Txn) Insert(run *store.Insert) {
	t.Batch.Inserts = append(t.Batch.Inserts, run)
	if len(run.Input) > store.LightBytes {
		run.LoadBytes = len(run.Input)
	}
	if run.Delay > 0 && t.soon(run.Delay) || run.Timeout > 0 && t.soon(run.Timeout) {
		t.Notify(store.Notice{Kind: store.DueSoon})
	}
	if run.Status == durabletype.Running {
		return
	}
	if run.Status = durabletype.Queued; run.Delay == 0 && run.AwaitsRules() {
		run.Status = durabletype.Waiting
		t.holdBackNew(run)
	} else if run.Delay == 0 {
		t.address(&run.Row)
	}
	if run.NeedsAdmission {
		t.Notify(store.AdmitNotice(run.Queue))
	}
}

// address says who may take a run that has become due.
func (t *Txn) address(run *store.Row) {
	run.Route, run.NeedsAdmission = t.Fleet.Route(run), t.Fleet.Limits(run.Queue)
}
