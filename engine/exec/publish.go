package exec

import (
	"context"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// PublishInStep is Publish from inside a step. A repeated attempt publishes again.
func PublishInStep(ctx context.Context, kind store.PublicationKind, name string, values ...any) error {
	step, err := stepOf(ctx)
	if err != nil {
		return err
	}
	x := step.branch.x
	if kind == store.PublishedProgress {
		name = step.branch.OperationID(step.key).String()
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
	items, _, err := step.branch.EncodeItems(kind, name, values)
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

// EncodeItems makes publications of values, and hashes them.
func (b *Branch) EncodeItems(kind store.PublicationKind, name string, values []any) (items []store.Publication, digest string, err error) {
	x := b.x
	var stored []store.Payload
	x.unlocked(func() { stored, digest, err = x.config.Coder.EncodeAll(values) })
	items = make([]store.Publication, len(stored))
	for i, value := range stored {
		items[i] = store.Publication{Run: x.id, Kind: kind, Name: name, Value: value}
	}
	return items, digest, err
}

// ProgressOf says where the step that ctx belongs to keeps its progress. A transactional one has none, since its attempts are rolled back.
func ProgressOf(ctx context.Context) (run store.ID, name string, err error) {
	step, err := stepOf(ctx)
	if err != nil || step.inTx {
		return run, "", err
	}
	return step.branch.x.id, step.branch.OperationID(step.key).String(), nil
}
