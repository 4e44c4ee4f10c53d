package exec

import (
	"cmp"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// StartChild starts a run whose ending is delivered to this one, and that this one's cancel reaches
// unless it ignores cancels.
func (b *Branch) StartChild(start store.Start, ignoresCancel bool) (child store.Started, err error) {
	name := cmp.Or(start.UID, start.Workflow)
	if err := b.begin("the child's uid or workflow", name, nil); err != nil {
		return child, err
	}
	defer b.x.mu.Unlock()
	start.By = cmp.Or(start.By, b.x.identity.StartedBy)
	write := func(h Host, record *store.Record) (bool, error) { return h.StartChild(record, start, ignoresCancel) }
	done := b.operate(durabletype.KindChild, name, func(key durabletype.Key, _ *journal.Operation) {
		if err := b.recordThrough(write, &store.Record{Key: key, Phase: store.PhaseDone}); err != nil {
			b.fail(key, failure.Of(err))
		}
	})
	err = b.open(done.Key, done.Outcome, &child)
	return child, err
}

// ChildResult waits for a child to end, and decodes its result into out or returns its failure.
func (b *Branch) ChildResult(child store.Started, ignoresCancel bool, out any) error {
	if err := b.enter(); err != nil {
		return err
	}
	x, topic := b.x, store.ChildTopic(child.ID)
	defer x.mu.Unlock()
	wasReplaying := b.replaying
	succeeded := func(key durabletype.Key) *store.Record {
		// A success is final and is in the inbox for good, so it needs no record.
		if ending := x.inbox.Next(topic); ending != nil && ending.Failure == "" {
			b.replaying = wasReplaying && x.journal.Unmatched > 0
			return &store.Record{Key: key, Message: ending.Seq}
		}
		return nil
	}
	done := b.operateUnless(durabletype.KindWait, child.UID, succeeded, func(key durabletype.Key, op *journal.Operation) {
		switch ending := x.inbox.Next(topic); {
		case x.cancelled(ignoresCancel):
			b.fail(key, x.cancel)
		case ending != nil:
			b.record(&store.Record{Key: key, Phase: store.PhaseDone, Outcome: ending.Outcome, Message: ending.Seq})
		default:
			b.await(op, ignoresCancel, blocker{topics: []string{topic}}, func() bool { return x.inbox.Next(topic) != nil })
		}
	})
	if done.Failure != "" {
		return b.open(done.Key, done.Outcome, nil)
	}
	return b.open(done.Key, x.inbox.Release(done.Message).Outcome, out)
}
