package workload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/datalayer/datalayer-durable/durable"
)

// Action is what a [Call] asks for.
type Action string

// The actions. Each is safe to repeat, but a second Retry may meet a second failure.
const (
	Start  Action = "start"
	Signal Action = "signal"
	Cancel Action = "cancel"
	Pause  Action = "pause"
	Resume Action = "resume"
	Retry  Action = "retry"
	Fork   Action = "fork"
)

// Call is a request about a plan's run, which any process can make.
type Call struct {
	Action Action
	Plan   Plan
	// Note is a signal's value, and its idempotency key.
	Note string
}

// Answer is what a caller was told. The zero Answer is plain success.
type Answer struct {
	Refusal *durable.Error
	// Existed is set if a start or a fork found its run.
	Existed bool
}

// Caller makes calls. After an error, the call may or may not have taken effect.
type Caller interface {
	Call(ctx context.Context, call Call) (Answer, error)
}

// Direct makes calls in this process.
type Direct struct{ Client *durable.Client }

// Call implements [Caller].
func (d Direct) Call(ctx context.Context, call Call) (answer Answer, err error) {
	switch plan := call.Plan; call.Action {
	case Start:
		var run *durable.Run[Values]
		if run, err = Workflow.Start(ctx, d.Client, plan.UID, Script{Ops: plan.Ops}, plan.options()...); err == nil {
			answer.Existed = run.Existed
		}
	case Signal:
		err = Note.Send(ctx, d.Client, plan.UID, call.Note, durable.IdempotencyKey(call.Note))
	case Cancel:
		err = d.Client.Cancel(ctx, plan.UID, "as planned")
	case Pause:
		err = d.Client.Pause(ctx, plan.UID)
	case Resume:
		err = d.Client.Resume(ctx, plan.UID)
	case Retry:
		err = d.Client.Retry(ctx, plan.UID)
	case Fork:
		var run *durable.Run[json.RawMessage]
		if run, err = d.Client.Fork(ctx, plan.UID, plan.ForkAt, plan.forkUID()); err == nil {
			answer.Existed = run.Existed
		}
	default:
		err = fmt.Errorf("no such action: %q", call.Action)
	}
	if refusal, ok := errors.AsType[*durable.Error](err); ok && !errors.Is(err, durable.ErrUnavailable) {
		return Answer{Refusal: refusal}, nil
	}
	return answer, err
}

func (p *Plan) options() (options []durable.Option) {
	if p.Key != "" {
		options = append(options, durable.OnQueue(LimitedQueue), durable.Key(p.Key))
	}
	if p.Delay > 0 {
		options = append(options, durable.Delay(p.Delay))
	}
	if p.Timeout > 0 {
		options = append(options, durable.Timeout(p.Timeout))
	}
	return options
}
