package ops

import (
	"cmp"
	"maps"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/exec/intercepted"
	"github.com/datalayer/datalayer-durable/engine/exec/steps"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// StartChild starts a run whose ending is delivered to this one, and that this one's cancel reaches
// unless it ignores cancels.
func StartChild(b *exec.Branch, start store.Start, ignoresCancel, added bool) (child store.Started, err error) {
	name := cmp.Or(start.UID, start.Workflow)
	if err := b.Begin("the child's uid or workflow", name, nil); err != nil {
		return child, err
	}
	defer b.End()
	start.By = cmp.Or(start.By, b.Identity().StartedBy)
	if labels := maps.Clone(b.Labels()); len(labels) > 0 {
		maps.Copy(labels, start.Labels)
		start.Labels = labels
	}
	write := func(h host.Host, record *store.Record) (bool, error) {
		return h.StartChild(record, start, ignoresCancel)
	}
	done, _ := b.Operate(&exec.Request{Kind: durabletype.KindChild, Name: name, Anonymous: start.UID == "", Edit: steps.Edit{Added: added}, GivesWay: !ignoresCancel}, exec.Actions{
		Advance: func(op *journal.Operation) {
			if cancel := b.Cancel(ignoresCancel); cancel != nil {
				b.Fail(op.Key, cancel)
			} else if err := b.RecordStart(intercepted.Start(b, &start, write), &store.Record{Key: op.Key, Phase: store.PhaseDone}); err != nil {
				b.Fail(op.Key, failure.Of(err))
			}
		},
		Invent: func(op *journal.Operation) exec.Invention {
			if b.Cancel(ignoresCancel) != nil {
				return b.InventCancel(op)
			}
			id := store.NewID()
			return exec.Invention{Outcome: store.PlainValue(store.Started{ID: id, UID: cmp.Or(start.UID, id.String()), Workflow: start.Workflow})}
		},
	})
	err = b.Open(done.Key, done.Outcome, &child)
	return child, err
}

// ChildResult waits for a child to end, and decodes its result into out or returns its failure.
func ChildResult(b *exec.Branch, child store.Started, ignoresCancel bool, out any) error {
	if err := b.Enter(); err != nil {
		return err
	}
	topic := store.ChildTopic(child.ID)
	defer b.End()
	done, _ := b.Operate(&exec.Request{Kind: durabletype.KindWait, Name: child.UID, Topics: []string{topic}, Harmless: true}, exec.Actions{
		Known: func() *store.Record {
			// A success is final and is in the inbox for good, so it needs no record.
			if ending := b.Inbox().Next(topic); ending != nil && ending.Failure == "" {
				return &store.Record{Outcome: ending.Outcome}
			}
			return nil
		},
		Advance: func(op *journal.Operation) {
			switch ending := b.Inbox().Next(topic); {
			case b.Cancel(ignoresCancel) != nil:
				b.Fail(op.Key, b.Cancel(false))
			case ending != nil && ending.Overflowed():
				b.FailRun(ending.Failure) // The code must not take it for the child's failure.
			case ending != nil:
				b.Record(&store.Record{Key: op.Key, Phase: store.PhaseDone, Outcome: ending.Outcome, Message: ending.Seq})
			default:
				b.Await(op, ignoresCancel, exec.Blocker{Topics: []string{topic}}, func() bool { return b.Inbox().Next(topic) != nil })
			}
		},
		Invent: func(op *journal.Operation) exec.Invention {
			if b.Cancel(ignoresCancel) != nil {
				return b.InventCancel(op)
			} else if ending := b.Inbox().Next(topic); ending != nil {
				return exec.Invention{Outcome: ending.Outcome, None: ending.Overflowed()}
			}
			return exec.InventZero(out)
		},
	})
	return b.Open(durabletype.Key{Branch: b.Path(), Kind: durabletype.KindChild, Name: child.Workflow}, done.Outcome, out)
}
