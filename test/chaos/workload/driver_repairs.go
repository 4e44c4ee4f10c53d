package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/datalayer/datalayer-durable/durable"
)

// Retries is what a caller did about one run's failures.
type Retries struct {
	// Failures counts the failed endings that it was told of. It retried each until it had an answer.
	Failures int
	// Accepted and Unanswered count those tries. One that went unanswered may take effect at any later time.
	Accepted, Unanswered int
}

// retryUntilDone returns the first ending of a run that is not the failure of a Shaky step.
func (d *Driver) retryUntilDone(ctx context.Context, a *Account, uid string, ops []Op) (*Ending, error) {
	for {
		ending, err := d.ending(ctx, a, uid)
		if err != nil || ending.Code != errPlanned.Code {
			return ending, err
		}
		for _, op := range ops {
			if op.Do == Child {
				if _, err := d.retryUntilDone(ctx, a, pathOf(uid, op.Name), op.Ops); err != nil {
					return nil, err
				}
			}
		}
		retry, err := d.insist(ctx, Call{Action: Retry, Plan: Plan{UID: uid}})
		retries := a.Retries[uid]
		retries.Failures++
		if retries.Unanswered += retry.unanswered; err == nil {
			retries.Accepted++
		} else if retries.Unanswered == 0 || !errors.Is(err, durable.ErrConflict) {
			return nil, fmt.Errorf("%s, after failure %d: %w", uid, retries.Failures, err)
		}
		a.Retries[uid] = retries
	}
}

// fork forks a run, unless that is done, and sees the fork to its end. An open run may not have got to the step yet.
func (d *Driver) fork(ctx context.Context, source *Account) {
	if source.ForkAt == "" || source.Fork != nil {
		return
	}
	cut := slices.IndexFunc(source.Ops, func(op Op) bool { return op.Name == source.ForkAt })
	a := &Account{Plan: Plan{UID: source.forkUID(), Kept: source.Ops[:cut], Ops: source.Ops[cut:], Key: source.Key, Pace: source.Pace}}
	_ = Idle(ctx, source.Pace)
	fork, err := d.insist(ctx, Call{Action: Fork, Plan: Plan{UID: source.UID, ForkAt: source.ForkAt}})
	if source.forkInDoubt = source.forkInDoubt || fork.doubt(); errors.Is(err, durable.ErrInvalid) && source.Ending == nil {
		return
	}
	if a.Trouble = err; fork.Existed && !source.forkInDoubt {
		a.Trouble = errors.New("the only fork was told that its run existed")
	}
	source.Fork = d.Finish(ctx, a)
}

// LiftQuarantines retries each run that is quarantined, until ctx ends. Faults that come thick and fast can take
// five workers from an innocent run, and only an operator would know of a child's stall.
func (d *Driver) LiftQuarantines(ctx context.Context) {
	for d.awaitClient(ctx) == nil && Idle(ctx, tryTimeout) == nil {
		page, _ := d.Client.List(ctx, durable.Filter{Stalled: true})
		for _, run := range page.Runs {
			if run.Stalled != nil && errors.Is(run.Stalled.Cause, durable.ErrQuarantined) {
				_ = d.Client.Retry(ctx, run.UID)
			}
		}
	}
}

// settle does what an operator would for a run that rolling back its Added step has stalled. The checker judges
// whether it should have stalled.
func (d *Driver) settle(ctx context.Context, a *Account) {
	switch err := d.Client.Accept(ctx, a.UID); {
	case err == nil:
		a.Accepted = true
	case errors.Is(err, durable.ErrConflict) && Idle(ctx, tryTimeout) == nil:
		// A panic has since taken the doubt's place, and the build that had the doubt won't try again unasked.
		if run, err := d.Client.Describe(ctx, a.UID); err == nil && run.Stalled != nil {
			_ = d.Client.Retry(ctx, a.UID)
		}
	}
}
