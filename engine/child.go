package engine

import (
	"cmp"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// StartChild starts a run whose ending is delivered to this one, and that this one's cancel reaches
// unless it is shielded.
func (b *Branch) StartChild(start Start, shielded bool) (child Started, err error) {
	name := cmp.Or(start.UID, start.Workflow)
	if err := b.begin("the child's uid or workflow", name, nil); err != nil {
		return child, err
	}
	x := b.x
	defer x.mu.Unlock()
	done := b.operate(durabletype.KindChild, name, func(key durabletype.Key, _ *operation) {
		var run Insert
		var s *slot
		x.unlocked(func() {
			start.By = cmp.Or(start.By, x.identity.StartedBy)
			if run, err = x.worker.engine.prepare(start); err == nil && run.Delay == 0 {
				s = x.worker.spareSlot(&run.Row, x.worker.engine.fleet.Load(), 0)
			}
		})
		defer s.drop()
		if err != nil {
			b.fail(key, failureOf(err))
			return
		}
		run.Parent, run.ParentUID, run.Detached = x.id, x.identity.UID, shielded
		b.recordWith(key, len(run.Input), func(t *txn, r *row, write func(Outcome)) (stage, error) {
			// The row decides, so that no child can slip in behind a cascade.
			if r.Cancel != nil && !shielded {
				write(x.failed(key, r.Cancel.Failure()))
				return nil, nil
			}
			if !r.HasChildren {
				r.HasChildren = true
				t.touch(r)
			}
			inserted := t.insert(run, s)
			return func(*txn) (stage, error) {
				if inserted.Created {
					write(plainValue(Started{ID: run.ID, UID: run.UID, Workflow: run.Workflow}))
				} else {
					write(x.failed(key, durabletype.ErrUIDTaken.Withf("another run has the uid %q", run.UID)))
				}
				return nil, nil
			}, nil
		})
	})
	err = b.open(done.Key, done.Outcome, &child)
	return child, err
}

// ChildResult waits for a child to end, and decodes its result into out or returns its failure.
func (b *Branch) ChildResult(child Started, shielded bool, out any) error {
	if err := b.enter(); err != nil {
		return err
	}
	x, topic := b.x, childTopic(child.ID)
	defer x.mu.Unlock()
	wasReplaying := b.replaying
	succeeded := func(key durabletype.Key) *Record {
		// A success is final and is in the inbox for good, so it needs no record.
		if ending := x.inbox.next(topic); ending != nil && ending.Failure == "" {
			b.replaying = wasReplaying && x.journal.unmatched > 0
			return &Record{Key: key, Message: ending.Seq}
		}
		return nil
	}
	done := b.operateUnless(durabletype.KindWait, child.UID, succeeded, func(key durabletype.Key, op *operation) {
		switch ending := x.inbox.next(topic); {
		case x.cancelled(shielded):
			b.fail(key, x.cancel)
		case ending != nil:
			b.record(&Record{Key: key, Phase: PhaseDone, Outcome: ending.Outcome, Message: ending.Seq})
		default:
			b.await(op, shielded, blocker{topics: []string{topic}}, func() bool { return x.inbox.next(topic) != nil })
		}
	})
	if done.Failure != "" {
		return b.open(done.Key, done.Outcome, nil)
	}
	return b.open(done.Key, x.inbox.hand(done.Message).Outcome, out)
}
