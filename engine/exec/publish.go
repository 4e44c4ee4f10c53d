package exec

import (
	"cmp"
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/exec/steps"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// PublishInStep is Publish from inside a step. A repeated attempt publishes again.
func PublishInStep(ctx context.Context, kind store.PublicationKind, name string, values ...any) error {
	step, err := stepOf(ctx)
	if err != nil {
		return err
	}
	if kind == store.PublishedProgress {
		name = step.branch.OperationID(step.key).String()
	}
	stored, err := step.branch.Coder().EncodeEach(values)
	if err := cmp.Or(durabletype.CheckName("the name", name), err); err != nil {
		return err
	}
	items := store.Publications(step.branch.RunID(), kind, name, stored)
	switch publisher := step.publishing(); {
	case publisher == nil:
		return steps.ErrReturned
	case kind == store.PublishedStream:
		return publisher.Append(items, step.inTx) // A transaction may go on to take the lock that the write needs.
	default:
		return publisher.Set(items[0])
	}
}

// publishing returns the step's publisher, or nil if its function has returned.
func (c *stepContext) publishing() *steps.Publisher {
	x := c.branch.x
	x.mu.Lock()
	defer x.mu.Unlock()
	if c.calling && c.publisher == nil {
		c.publisher = steps.NewPublisher(c.key, x.publish)
	}
	return c.publisher
}

// publish takes mu itself.
func (x *Execution) publish(record *store.Record, items []store.Publication) (err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.active == 0 || x.ending != nil {
		return durabletype.ErrInterrupted
	}
	// The run must not park under this write, even if the step returns meanwhile.
	x.active++
	defer x.deactivate()
	if record != nil {
		x.number(record)
	}
	if err = x.ask(func(h host.Host) error { _, err := h.Publish(record, items); return err }); x.ending != nil {
		return durabletype.ErrInterrupted
	} else if err == nil && record != nil {
		x.journal.Apply(record)
	}
	return err
}

// endCall returns once what the step's function has appended is stored, which must be before its outcome is. It needs mu.
func (c *stepContext) endCall() (err error) {
	publisher := c.publisher
	if c.calling, c.publisher = false, nil; publisher != nil {
		c.branch.x.unlocked(func() { err = failure.Refuse(publisher.Close()) })
	}
	return err
}

// ProgressOf says where the step that ctx belongs to keeps its progress. A transactional one has none, since its attempts are rolled back.
func ProgressOf(ctx context.Context) (run store.ID, name string, err error) {
	step, err := stepOf(ctx)
	if err != nil || step.inTx {
		return run, "", err
	}
	return step.branch.x.id, step.branch.OperationID(step.key).String(), nil
}
