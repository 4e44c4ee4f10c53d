package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// withHistory locks a run, and reads all of it.
func withHistory(uid string, next func(t *txn, r *row, run *Run, history *History) (stage, error)) stage {
	return withRun(Ref{UID: uid}, func(t *txn, r *row) (stage, error) {
		history, lookup := &History{Run: r.ID}, &Lookup{Ref: Ref{ID: r.ID}, WithInput: true, WithValue: true}
		t.batch.Histories = append(t.batch.Histories, history)
		t.batch.Lookups = append(t.batch.Lookups, lookup)
		return func(t *txn) (stage, error) { return next(t, r, lookup.Run, history) }, nil
	})
}

// Retry queues a failed run again. The operation whose error ended it is done anew; all else replays.
func (e *Engine) Retry(ctx context.Context, uid, by string) error {
	if err := cmp.Or(durabletype.CheckName("uid", uid), durabletype.CheckOptionalName("the caller", by)); err != nil {
		return err
	}
	token := newID()
	return e.writes.call(ctx, &transition{apart: true, first: withHistory(uid, func(t *txn, r *row, run *Run, history *History) (stage, error) {
		if slices.ContainsFunc(r.Retired, func(g Retirement) bool { return g.Token == token }) {
			return nil, nil
		}
		if r.Status != durabletype.Failed {
			return nil, durabletype.ErrConflict.Withf("the run is %s; only a failed run can be retried", r.Status)
		}
		culprits, err := e.culprits(e.payloads.failure(run.Failure), history.Records)
		if err != nil {
			return nil, err
		}
		if err := refuseFailedChildren(culprits, history.Messages); err != nil {
			return nil, err
		}
		for i, c := range culprits {
			reset := &Record{Seq: history.Records[len(history.Records)-1].Seq + 1 + i, Key: c.Key, Phase: PhaseReset}
			t.batch.Appends = append(t.batch.Appends, &Append{Run: r.ID, Epoch: r.Epoch, Record: reset})
		}
		t.retire(r, Retirement{Generation: durabletype.Generation{Reason: "retried", By: by}, Token: token})
		r.Version, r.Settled = "", false // The fix is most likely in another version.
		t.enqueue(r)
		return nil, nil
	})})
}

// culprit is a failed operation that a retry does again.
type culprit struct {
	Record
	// certain is set if the run failed with this operation's error.
	certain    bool
	atMostOnce bool
}

// culprits finds, in each branch, the latest operation that failed as the run did. When the run's
// error says nothing of its source, a branch's last operation is taken for it, if that failed.
func (e *Engine) culprits(failure *durabletype.Error, records []Record) (culprits []culprit, err error) {
	sourceKnown := errors.Is(failure, durabletype.ErrMismatch) || errors.Is(failure, durabletype.ErrQuarantined) || errors.Is(failure, durabletype.ErrPanic)
	j := newJournal()
	for i := range records {
		j.apply(&records[i])
	}
	passed, found := map[string]bool{}, map[string]bool{}
	for _, record := range slices.Backward(records) {
		op := j.operations[record.Key]
		if op == nil || op.done == nil || op.done.Seq != record.Seq || found[record.Branch] {
			continue
		}
		suspect := !sourceKnown && !passed[record.Branch] && record.Failure != ""
		passed[record.Branch] = true
		cause := e.payloads.failure(record.Failure)
		if cause == nil && record.Kind == durabletype.KindWait && record.Message == 0 && strings.HasPrefix(record.Name, SignalPrefix) {
			cause = durabletype.ErrTimeout // A receive that took no signal.
		}
		certain := cause != nil && cause.Code == failure.Code && cause.Step == failure.Step
		if !certain && !suspect {
			continue
		}
		found[record.Branch] = true
		culprits = append(culprits, culprit{Record: record, certain: certain, atMostOnce: op.begun})
	}
	if slices.ContainsFunc(culprits, func(c culprit) bool { return c.certain }) {
		// The code dealt with the other failures.
		culprits = slices.DeleteFunc(culprits, func(c culprit) bool { return !c.certain })
	}
	for _, c := range culprits {
		if c.atMostOnce {
			return nil, durabletype.ErrConflict.Withf("step %q is at most once; to run it again, fork the run from it", c.Name)
		}
	}
	return culprits, nil
}

// refuseFailedChildren refuses a retry that could only read a child's old failure again.
func refuseFailedChildren(culprits []culprit, messages []Message) error {
	var in inbox
	for _, message := range messages {
		in.add(message)
	}
	for _, c := range culprits {
		if taken := in.bySeq[c.Message]; c.certain && taken != nil && !taken.isSignal() && in.next(taken.Topic).Failure != "" {
			return durabletype.ErrConflict.Withf("the run failed because its child %q did; retry the child and let it complete first, or fork this run", c.Name)
		}
	}
	return nil
}

// Fork describes a new run that replays another's journal up to a step, and goes on from there.
type Fork struct {
	UID string
	// NewUID may be empty, and the fork then gets a fresh one.
	NewUID string
	// Step is the first step to do anew, or empty to start from the beginning.
	Step string
	By   string
}

// Fork creates the run that fork describes, or finds it if an earlier call did.
func (e *Engine) Fork(ctx context.Context, fork Fork) (Started, error) {
	err := cmp.Or(durabletype.CheckName("uid", fork.UID), durabletype.CheckOptionalName("the new uid", fork.NewUID), durabletype.CheckOptionalName("the caller", fork.By))
	if err != nil {
		return Started{}, err
	}
	id := newID()
	existing := &Lookup{Ref: Ref{UID: cmp.Or(fork.NewUID, id.String())}}
	err = e.writes.call(ctx, &transition{apart: true, first: withHistory(fork.UID, func(t *txn, _ *row, source *Run, history *History) (stage, error) {
		past, err := e.historyBefore(fork.Step, history)
		if err != nil {
			return nil, err
		}
		run := Run{StartedBy: fork.By, Labels: source.Labels, Input: source.Input, Row: Row{
			ID: id, UID: existing.UID, Workflow: source.Workflow, Queue: source.Queue, Priority: source.Priority, Key: source.Key,
			Detail: Detail{AlwaysRuns: source.AlwaysRuns, ForkedFrom: source.UID},
		}}
		t.batch.Lookups = append(t.batch.Lookups, existing)
		return t.insertWithHistory(run, past), nil
	})})
	if err != nil {
		return Started{}, err
	}
	if existing.Run == nil || existing.Run.ForkedFrom != fork.UID {
		return Started{}, durabletype.ErrUIDTaken.Withf("another run has the uid %q", existing.UID)
	}
	return Started{ID: existing.Run.ID, UID: existing.UID, Workflow: existing.Run.Workflow, Existed: existing.Run.ID != id}, nil
}

// insertWithHistory creates a queued run that already has a past.
func (t *txn) insertWithHistory(run Run, past History) stage {
	run.Epoch = 1 // Its first claim must read the journal, and a cancel must let it clean up.
	for _, message := range past.Messages {
		run.Inbox, run.InboxBytes = message.Seq, run.InboxBytes+message.size()
	}
	run.InboxSpent = run.Inbox - len(past.Messages)
	inserted := t.insert(Insert{Run: run}, nil)
	return func(t *txn) (stage, error) {
		if !inserted.Created {
			return nil, nil
		}
		for _, record := range past.Records {
			t.batch.Appends = append(t.batch.Appends, &Append{Run: run.ID, Epoch: run.Epoch, Record: &record})
		}
		for _, message := range past.Messages {
			t.batch.Deliveries = append(t.batch.Deliveries, Delivery{run.ID, message})
		}
		return nil, nil
	}
}

// historyBefore cuts a history at the first record of a step, or at a cancel if that came sooner.
// It keeps the signals taken before the cut, and the children that have ended.
func (e *Engine) historyBefore(step string, history *History) (History, error) {
	if step == "" {
		return History{}, nil
	}
	cut := slices.IndexFunc(history.Records, func(r Record) bool { return r.Kind == durabletype.KindStep && r.Name == step })
	if cut < 0 {
		return History{}, durabletype.ErrInvalid.Withf("the run has recorded no step %q", step)
	}
	ended := map[string]bool{}
	for _, message := range history.Messages {
		ended[message.Topic] = true
	}
	var past History
	taken, children := map[int]bool{}, map[string]bool{}
	for _, record := range history.Records[:cut] {
		if failure := e.payloads.failure(record.Failure); failure != nil && record.Message == 0 &&
			(errors.Is(failure, durabletype.ErrCancelled) || errors.Is(failure, durabletype.ErrDeadline)) {
			break
		}
		var child Started
		if record.Kind == durabletype.KindChild && Unmarshal([]byte(record.Value), &child) == nil {
			if !ended[childTopic(child.ID)] {
				continue
			}
			children[childTopic(child.ID)] = true
		}
		taken[record.Message] = true
		past.Records = append(past.Records, record)
	}
	// An at-most-once step in another branch may have begun before the cut and finished after it.
	begun := map[durabletype.Key]bool{}
	for _, record := range past.Records {
		begun[record.Key] = record.Phase == PhaseBegun
	}
	for _, record := range history.Records[cut:] {
		if begun[record.Key] && record.Phase == PhaseDone && record.Failure == "" {
			past.Records = append(past.Records, record)
		}
	}
	for _, message := range history.Messages {
		if taken[message.Seq] || strings.HasPrefix(message.Topic, childPrefix) && children[message.Topic] {
			past.Messages = append(past.Messages, message)
		}
	}
	return past, nil
}
