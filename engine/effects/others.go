package effects

import (
	"cmp"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
	"github.com/datalayer/datalayer-durable/engine/exec/steps"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// Call is what a workflow asks of any run. It is recorded as a step, so that a retry doesn't repeat it.
type Call struct {
	UID, By       string
	IgnoresCancel bool
	steps.Edit
}

func (c *Call) do(b *exec.Branch, verb string, change Effect) error {
	if err := cmp.Or(transition.CheckUID(c.UID), durabletype.CheckOptionalName("the caller", c.By)); err != nil {
		return err
	}
	name := verb + " " + names.Tidy(c.UID)
	return ops.Do(b, &ops.Effect{Kind: durabletype.KindStep, Name: name, IgnoresCancel: c.IgnoresCancel, Edit: c.Edit, Change: change}, nil)
}

// CancelRun cancels another run.
func CancelRun(b *exec.Branch, call Call, reason string) error {
	if err := durabletype.CheckText("the reason", reason); err != nil {
		return err
	}
	return call.do(b, "cancel", together(0, func(t *transition.Txn, own *transition.Run, _ *store.Outcome) (transition.Stage, error) {
		request := durabletype.Intervention{Action: durabletype.ActionCancel, By: cmp.Or(call.By, own.UID), Reason: reason}
		return transition.WithRun(store.Ref{UID: call.UID}, transition.WithParent(func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
			if r.ID == own.ID {
				return nil, durabletype.ErrInvalid.Withf("%q is this run; to end it as cancelled, return durable.EndCancelled", own.UID)
			}
			return nil, t.RequestCancel(r, store.Intervention{Intervention: request, Token: store.NewID()})
		}))(t)
	}))
}
