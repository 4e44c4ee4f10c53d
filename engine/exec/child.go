package exec

import (
	"cmp"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/exec/steps"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// StartChild starts a run whose ending is delivered to this one, and that this one's cancel reaches
// unless it ignores cancels.
func (b *Branch) StartChild(start store.Start, ignoresCancel, added bool) (child store.Started, err error) {
	name := cmp.Or(start.UID, start.Workflow)
	if err := b.begin("the child's uid or workflow", name, nil); err != nil {
		return child, err
	}
	defer b.x.mu.Unlock()
	start.By = cmp.Or(start.By, b.x.identity.StartedBy)
	write := func(h host.Host, record *store.Record) (bool, error) {
		return h.StartChild(record, start, ignoresCancel)
	}
	done, _ := b.operate(&request{kind: durabletype.KindChild, name: name, anonymous: start.UID == "", Edit: steps.Edit{Added: added}}, actions{
		advance: func(op *journal.Operation) {
			if err := b.recordThrough(write, &store.Record{Key: op.Key, Phase: store.PhaseDone}); err != nil {
				b.fail(op.Key, failure.Of(err))
			}
		},
		invent: func(op *journal.Operation) invention {
			if b.x.cancelled(ignoresCancel) {
				return b.x.inventCancel(op)
			}
			id := store.NewID()
			return invention{Outcome: store.PlainValue(store.Started{ID: id, UID: cmp.Or(start.UID, id.String()), Workflow: start.Workflow})}
		},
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
	done, _ := b.operate(&request{kind: durabletype.KindWait, name: child.UID, topics: []string{topic}, harmless: true}, actions{
		known: func() *store.Record {
			// A success is final and is in the inbox for good, so it needs no record.
			if !b.childSucceeded() {
				return nil
			}
			b.replaying = wasReplaying && x.journal.Pending > 0
			return &store.Record{Outcome: x.inbox.Next(topic).Outcome}
		},
		advance: func(op *journal.Operation) {
			switch ending := x.inbox.Next(topic); {
			case x.cancelled(ignoresCancel):
				b.fail(op.Key, x.cancel)
			case ending != nil && ending.Overflowed():
				x.finish(host.Ending{Outcome: &store.Outcome{Failure: ending.Failure}}) // The code must not take it for the child's failure.
				b.exitIfDead()
			case ending != nil:
				b.record(&store.Record{Key: op.Key, Phase: store.PhaseDone, Outcome: ending.Outcome, Message: ending.Seq})
			default:
				b.await(op, ignoresCancel, blocker{topics: []string{topic}}, func() bool { return x.inbox.Next(topic) != nil })
			}
		},
		invent: func(op *journal.Operation) invention {
			if x.cancelled(ignoresCancel) {
				return x.inventCancel(op)
			} else if ending := x.inbox.Next(topic); ending != nil {
				return invention{Outcome: ending.Outcome, none: ending.Overflowed()}
			}
			return inventZero(out)
		},
	})
	return b.open(durabletype.Key{Branch: b.cursor.Path, Kind: durabletype.KindChild, Name: child.Workflow}, done.Outcome, out)
}

// childSucceeded reports whether the child that the branch waits for has succeeded.
func (b *Branch) childSucceeded() bool {
	ending := b.x.inbox.Next(b.at.topics[0])
	return ending != nil && ending.Failure == ""
}
