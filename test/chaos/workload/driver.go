package workload

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

const (
	// tryTimeout is how long a call may go unanswered before it is made again, perhaps elsewhere.
	tryTimeout = 3 * time.Second
	retryPause = 100 * time.Millisecond
)

// Account is what a run's caller did, and was told.
type Account struct {
	Plan
	// StartSent and ResumeSent are when those calls were first tried.
	StartSent, ResumeSent time.Time
	// ByWorker is set if a worker process accepted the start.
	ByWorker bool
	// CancelAccepted and CancelRefused are both false if a try went unanswered, and the next came too late.
	CancelAccepted, CancelRefused bool
	// Accepted is set if the caller accepted a stall.
	Accepted bool
	// Retries is by uid, for the run and its children.
	Retries map[string]Retries
	// Fork is set once the plan's fork has been made, or refused for good.
	Fork *Account
	// forkInDoubt is set if a try at it went unanswered.
	forkInDoubt bool
	// Trouble is why the caller couldn't carry out the plan.
	Trouble error

	// Ending is nil unless the caller was told of one, at EndedAt.
	Ending  *Ending
	EndedAt time.Time
	// Stored and Stream are read afresh once all faults are over. Stored is nil if no ending is found.
	Stored *Ending
	Stream []string
}

// Ending is a run's result, or else its error's code.
type Ending struct {
	Values Values
	Code   string
}

// Driver carries out plans as a careful user would: it repeats a call only while it has no answer.
type Driver struct {
	// Client has no worker, and reads the endings.
	Client *durable.Client
	// Opened, if there is one, is closed once Client is set. Until then Pick must choose others.
	Opened <-chan struct{}
	// Pick chooses who makes each try of a call. Without it, Client does.
	Pick func() Caller
	// Patience is how long a run may take before it counts as stuck.
	Patience time.Duration
}

// Begin starts a plan's run.
func (d *Driver) Begin(ctx context.Context, plan Plan) *Account {
	ctx, cancel := context.WithTimeout(ctx, d.Patience)
	defer cancel()
	a := &Account{Plan: plan, StartSent: time.Now()}
	start, err := d.insist(ctx, Call{Action: Start, Plan: plan})
	if a.ByWorker, a.Trouble = start.byWorker, err; start.Existed && !start.doubt() {
		a.Trouble = errors.New("the only start was told that its run existed")
	}
	return a
}

// Finish makes the plan's other calls and waits for the ending, unless that is done already.
func (d *Driver) Finish(ctx context.Context, a *Account) *Account {
	if a.Trouble == nil && a.Ending == nil {
		ctx, cancel := context.WithTimeout(ctx, d.Patience)
		defer cancel()
		a.Trouble = d.finish(ctx, a)
	}
	return a
}

func (d *Driver) finish(ctx context.Context, a *Account) (err error) {
	next := func(action Action, note string) (reply, error) {
		_ = Idle(ctx, a.Pace)
		if action == Resume {
			a.ResumeSent = time.Now()
		}
		return d.insist(ctx, Call{Action: action, Plan: Plan{UID: a.UID}, Note: note})
	}
	var pause reply
	if a.Pause {
		if pause, err = next(Pause, ""); err != nil {
			return err
		}
	}
	for _, note := range a.Notes() {
		if _, err := next(Signal, note); err != nil {
			return err
		}
	}
	if a.Pause {
		if resume, err := next(Resume, ""); err != nil && (!resume.doubt() || !errors.Is(err, durable.ErrEnded)) {
			return err
		}
	}
	if a.Cancel {
		cancel, err := next(Cancel, "")
		if err != nil && !errors.Is(err, durable.ErrEnded) {
			return err
		}
		a.CancelAccepted, a.CancelRefused = err == nil, err != nil && !cancel.doubt()
	}
	if err := d.awaitClient(ctx); err != nil {
		return err
	}
	if pause.doubt() {
		resuming, stop := context.WithCancel(ctx)
		defer stop()
		go d.keepResuming(resuming, a.UID)
	}
	d.fork(ctx, a)
	a.Retries = map[string]Retries{}
	a.Ending, err = d.retryUntilDone(ctx, a, a.UID, a.Ops)
	if a.EndedAt = time.Now(); err == nil {
		d.fork(ctx, a)
	}
	return err
}

func (d *Driver) awaitClient(ctx context.Context) error {
	if d.Opened == nil {
		return nil
	}
	select {
	case <-d.Opened:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("no client to read its ending: %w", context.Cause(ctx))
	}
}

// keepResuming undoes an unanswered pause, which a frozen worker may still make when it thaws.
func (d *Driver) keepResuming(ctx context.Context, uid string) {
	for Idle(ctx, tryTimeout) == nil {
		_ = d.Client.Resume(ctx, uid)
	}
}

type reply struct {
	Answer
	byWorker bool
	// unanswered counts the earlier tries.
	unanswered int
}

// doubt reports whether an earlier try may have taken effect.
func (r reply) doubt() bool { return r.unanswered > 0 }

func (d *Driver) pick() Caller {
	if d.Pick == nil {
		return Direct{d.Client}
	}
	return d.Pick()
}

// insist makes a call until it is answered. A refusal is returned as an error.
func (d *Driver) insist(ctx context.Context, call Call) (r reply, err error) {
	for ; ; r.unanswered++ {
		caller := d.pick()
		_, direct := caller.(Direct)
		try, cancel := context.WithTimeout(ctx, tryTimeout)
		r.Answer, err = caller.Call(try, call)
		r.byWorker = !direct
		cancel()
		switch {
		case err == nil && r.Refusal == nil:
			return r, nil
		case err == nil:
			return r, fmt.Errorf("its %s was refused: %w", call.Action, r.Refusal)
		case Idle(ctx, retryPause) != nil:
			return r, fmt.Errorf("its %s was never answered: %w", call.Action, err)
		}
	}
}

// ending waits, through any stall, for the account's run or a child of it.
func (d *Driver) ending(ctx context.Context, a *Account, uid string) (*Ending, error) {
	for {
		values, err := Workflow.Run(d.Client, uid).Result(ctx)
		failure, coded := errors.AsType[*durable.Error](err)
		stalled := errors.Is(err, durable.ErrStalled)
		if stalled && a.marks(Added) {
			d.settle(ctx, a)
		}
		switch {
		case err == nil:
			return &Ending{Values: values}, nil
		case errors.Is(err, durable.ErrNotFound):
			return nil, err
		case coded && !stalled && !errors.Is(err, durable.ErrUnavailable):
			return &Ending{Code: failure.Code}, nil
		case Idle(ctx, retryPause) != nil:
			return nil, fmt.Errorf("no ending: %w", err)
		}
	}
}
