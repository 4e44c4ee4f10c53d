package exec

import (
	"cmp"
	"context"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Publish sets a run's state or adds to its stream. A replay doesn't do it again.
func (b *Branch) Publish(kind store.PublicationKind, name string, values ...any) error {
	if err := b.begin("the name", name, nil); err != nil {
		return err
	}
	x := b.x
	defer x.mu.Unlock()
	items, digest, refusal := x.encodeItems(kind, name, values)
	b.exitIfDead()
	done, _ := b.operate(&request{kind: durabletype.KindMark, name: string(kind) + ":" + name, digest: digest, anonymous: true}, actions{
		advance: func(op *journal.Operation) {
			if later := x.journal.LaterSet(op); later != nil && !x.confirmed && !x.excused(later.Branch) {
				items = nil // It was added ahead of one that has been done, whose value stands.
			}
			// A hash gives away a value that is easy to guess, so it too goes through the codec.
			stored, err := x.config.Coder.Encode(digest)
			if err = cmp.Or(refusal, err); err == nil {
				err = b.recordThrough(func(h host.Host, record *store.Record) (bool, error) { return h.Publish(record, items) },
					&store.Record{Key: op.Key, Phase: store.PhaseDone, Outcome: store.Outcome{Value: stored}})
			}
			if err != nil {
				b.fail(op.Key, failure.Of(err))
			}
		},
		invent: func(*journal.Operation) invention { return invention{} },
	})
	return b.open(done.Key, done.Outcome, nil)
}

// PublishInStep is Publish from inside a step. A repeated attempt publishes again.
func PublishInStep(ctx context.Context, kind store.PublicationKind, name string, values ...any) error {
	step, err := stepOf(ctx)
	if err != nil {
		return err
	}
	x := step.branch.x
	if kind == store.PublishedProgress {
		name = x.operationID(step.key)
	}
	if err := durabletype.CheckName("the name", name); err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if step.over {
		return durabletype.ErrMisuse.Withf("the step that this context came from has returned")
	}
	// The run must not park under this write, even if the step returns meanwhile.
	x.active++
	defer x.deactivate()
	items, _, err := x.encodeItems(kind, name, values)
	if err == nil && x.ending == nil {
		record := step.noteSet(kind, name)
		if err = x.ask(func(h host.Host) error { _, err := h.Publish(record, items); return err }); err == nil && record != nil {
			x.journal.Apply(record)
		}
	}
	if x.ending != nil {
		return durabletype.ErrInterrupted
	}
	return err
}

// noteSet returns the record that goes with an attempt's first setting of a state, so that a Set which is later added
// ahead of the step leaves its value alone.
func (c *stepContext) noteSet(kind store.PublicationKind, name string) *store.Record {
	if kind != store.PublishedState || slices.Contains(c.states, name) {
		return nil
	}
	record := &store.Record{Key: c.key, Phase: store.PhaseSet, Outcome: store.PlainValue(name)}
	c.states = append(c.states, name)
	c.branch.x.number(record)
	return record
}

func (x *Execution) encodeItems(kind store.PublicationKind, name string, values []any) (items []store.Publication, digest string, err error) {
	var stored []store.Payload
	x.unlocked(func() { stored, digest, err = x.config.Coder.EncodeAll(values) })
	items = make([]store.Publication, len(stored))
	for i, value := range stored {
		items[i] = store.Publication{Run: x.id, Kind: kind, Name: name, Value: value}
	}
	return items, digest, err
}

// ProgressOf says where the step that ctx belongs to keeps its progress.
func ProgressOf(ctx context.Context) (run store.ID, name string, err error) {
	step, err := stepOf(ctx)
	if err != nil {
		return run, "", err
	}
	return step.branch.x.id, step.branch.x.operationID(step.key), nil
}
