package effects

import (
	"cmp"
	"errors"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/exec/intercepted"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
	"github.com/datalayer/datalayer-durable/engine/exec/steps"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/messages"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// Call is what a workflow asks of any run. It is recorded as a step, so that a retry doesn't repeat it.
type Call struct {
	UID, By       string
	IgnoresCancel bool
	steps.Edit
	content string
}

func (c *Call) do(b *exec.Branch, verb string, intercept func(intercepted.Write) intercepted.Write, change Effect) error {
	if err := cmp.Or(transition.CheckUID(c.UID), durabletype.CheckOptionalName("the caller", c.By)); err != nil {
		return err
	}
	name := verb + " " + names.Tidy(c.UID)
	return ops.Do(b, &ops.Effect{Kind: durabletype.KindStep, Name: name, Content: c.content, IgnoresCancel: c.IgnoresCancel, Edit: c.Edit, Change: change, Intercept: intercept}, nil)
}

// CancelRun cancels another run.
func CancelRun(b *exec.Branch, call Call, reason string) error {
	if err := durabletype.CheckText("the reason", reason); err != nil {
		return err
	}
	return call.do(b, "cancel", nil, together(0, func(t *transition.Txn, own *transition.Run, _ *store.Outcome) (transition.Stage, error) {
		request := durabletype.Intervention{Action: durabletype.ActionCancel, By: cmp.Or(call.By, own.UID), Reason: reason}
		return transition.WithRun(store.Ref{UID: call.UID}, transition.WithParent(func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
			if r.ID == own.ID {
				return nil, durabletype.ErrInvalid.Withf("%q is this run; to end it as cancelled, return durable.EndCancelled", own.UID)
			}
			return nil, t.RequestCancel(r, store.Intervention{Intervention: request, Token: store.NewID()})
		}))(t)
	}))
}

// Send delivers a signal to any run, its own included. call has its uid and its caller.
func Send(b *exec.Branch, call Call, signal messages.Signal) error {
	if b == nil {
		return b.Enter() // It names the mistake.
	}
	name := names.Replayed(signal.Name)
	if err := durabletype.CheckName("the signal's name", name); err != nil {
		return err
	}
	intercept := func(write intercepted.Write) intercepted.Write {
		signal.UID, signal.By = call.UID, cmp.Or(call.By, b.Identity().UID)
		seen := durabletype.SendCall{UID: names.Tidy(signal.UID), Name: names.Tidy(name), By: signal.By, Value: signal.Value}
		return intercepted.Send(b, seen, &signal.Carried, write)
	}
	// A fork has its source's records under another uid, which the value may hold.
	text, _ := payload.Coder{}.Encode(signal.Value)
	call.content = store.DerivedID(store.ID{}, strings.ReplaceAll(string(text), b.Identity().UID, "")).String()
	return call.do(b, "send "+name+" to", intercept, func(c Claim, record *store.Record) (bool, error) {
		sending, err := messages.Prepare(c.Context, c.Runner, nil, signal)
		if errors.Is(err, durabletype.ErrUnavailable) || c.Context.Err() != nil {
			return false, &host.Ending{Release: true} // A troubled store is no failure of the run's.
		} else if err != nil {
			return false, err
		}
		content, err := c.Runner.Coder.Encode(call.content)
		if err != nil {
			return false, err
		}
		deliver := together(sending.Size(), func(t *transition.Txn, _ *transition.Run, outcome *store.Outcome) (transition.Stage, error) {
			outcome.Value = content
			return sending.Deliver(t)
		})
		for {
			interrupted, err := deliver(c, record)
			if again, err := sending.Mend(err); !again {
				return interrupted, err
			}
		}
	})
}
