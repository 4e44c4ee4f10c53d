package engine

import (
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// This file is what package probation needs of a claim.

func (c *claim) Working() []string { return c.execution.Working() }

func (c *claim) Change(apply func(*store.Row)) error {
	return c.write(0, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		apply(&r.Row)
		t.Touch(r)
		return nil, nil
	})
}

func (c *claim) EndProbation(clearCount func(*store.Row)) error {
	err := c.Change(clearCount)
	if err == nil {
		c.leaveQuarantine()
	}
	return err
}
