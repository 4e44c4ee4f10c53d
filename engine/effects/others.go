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

// name returns the name of the step that does something to the run.
func (c *Call) name(verb string) (string, error) {
	return verb + " " + names.Tidy(c.UID), cmp.Or(transition.CheckUID(c.UID), durabletype.CheckOptionalName("the caller", c.By))
}

// CancelRun cancels another run.
func CancelRun(b *exec.Branch, call Call, reason string) error {
	name, err := call.name("cancel")
	if err := cmp.Or(durabletype.CheckText("the reason", reason), err); err != nil {
		return err
	}
	cancel := together(0, func(t *transition.Txn, own *transition.Run, _ *store.Outcome) (transition.Stage, error) {
		request := durabletype.Intervention{Action: durabletype.ActionCancel, By: cmp.Or(call.By, own.UID), Reason: reason}
		return transition.WithRun(store.Ref{UID: call.UID}, transition.WithParent(func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
			if r.ID == own.ID {
				return nil, durabletype.ErrInvalid.Withf("%q is this run; to end it as cancelled, return durable.EndCancelled", own.UID)
			}
			return nil, t.RequestCancel(r, store.Intervention{Intervention: request, Token: store.NewID()})
		}))(t)
	})
	return ops.Do(b, &ops.Effect{Kind: durabletype.KindStep, Name: name, IgnoresCancel: call.IgnoresCancel, Edit: call.Edit, Change: unlessStubbed(cancel, nil, nil)}, nil)
}
