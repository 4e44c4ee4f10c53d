package workload

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/chaos/effects"
)

// Performer executes scripts in one process.
type Performer struct {
	Process string
	Build   Build
	Log     *effects.Log
	// Gate is closed to let gated steps go on.
	Gate <-chan struct{}

	calls atomic.Int64
}

// Perform is the function of [Workflow].
func (p *Performer) Perform(ctx durable.Context, script Script) (Values, error) {
	values, err := p.sequence(ctx, script)
	if errors.Is(err, durable.ErrCancelled) || errors.Is(err, durable.ErrDeadline) || errors.Is(err, errPlanned) {
		_, cleanupErr := p.do(ctx.WithoutCancel(), Op{Do: Step, Name: cleanupStep})
		err = errors.Join(err, cleanupErr)
	}
	return values, err
}

func (p *Performer) sequence(ctx durable.Context, script Script) (Values, error) {
	values := Values{}
	maps.Copy(values, script.Carried)
	ops := p.Build.arrange(script.Ops)
	for i, op := range ops {
		if op.Do == Continue {
			return nil, Workflow.ContinueAsNew(Script{Ops: ops[i+1:], Carried: values})
		}
		more, err := p.do(ctx, op)
		if err != nil {
			return nil, err
		}
		if op.inEveryBuild() {
			maps.Copy(values, more)
		}
	}
	return values, nil
}

func (p *Performer) do(ctx durable.Context, op Op) (Values, error) {
	path := pathOf(ctx.UID(), op.Name)
	if op.Edit == Panics && p.Build == Panicking {
		panic("a bug at " + path)
	}
	switch op.Do {
	case Child:
		return Workflow.Call(ctx, path, Script{Ops: op.Ops})
	case Parallel:
		parts, err := durable.Map(ctx, op.Name, op.Ops, 3, p.do)
		values := Values{}
		for _, part := range parts {
			maps.Copy(values, part)
		}
		return values, err
	case Race:
		return p.race(ctx, path, op)
	}
	value, err := p.simple(ctx, path, op)
	switch failure, failed := errors.AsType[*durable.Error](err); {
	case op.Do == Shaky && errors.Is(err, errPlanned):
		p.note(effects.SawFailure, path, failure.Message)
		return nil, fmt.Errorf("at %s: %w", path, err)
	case op.Do == Doomed && errors.Is(err, errPlanned):
		value, err = failure.Message, nil
	case failed:
		value = failure.Code
	}
	if op.Do == Once && errors.Is(err, durable.ErrMayHaveRun) || op.Do == Drained && errors.Is(err, durable.ErrTimeout) {
		err = nil
	}
	return Values{path: p.saw(path, value)}, err
}

func (p *Performer) saw(path, value string) string {
	if value != "" { // Only a rehearsal's invented answer is empty.
		p.note(effects.Saw, path, value)
	}
	return value
}

func (p *Performer) note(kind effects.Kind, path, value string) {
	//durablevet:ignore The suite watches every replay from outside the journal that it is testing.
	p.Log.Add(effects.Effect{Kind: kind, Path: path, Value: value})
}

func (p *Performer) sleep(ctx durable.Context, path string, d time.Duration) error {
	p.note(effects.Reached, path, "")
	err := durable.Sleep(ctx, d)
	// A rehearsal ends a sleep at once, and its logger is silent.
	if err == nil && ctx.Logger().Enabled(context.Background(), slog.LevelError) {
		p.note(effects.Woke, path, "")
	}
	return err
}

func (p *Performer) simple(ctx durable.Context, path string, op Op) (string, error) {
	work := func(ctx context.Context) (string, error) { return p.work(ctx, path, op) }
	name, options := p.Build.stepName(op)
	switch op.Do {
	case Step, Shaky, Doomed, Crash:
		return durable.Step(ctx, name, work, options...)
	case Flaky:
		return durable.Step(ctx, name, work, append(options, durable.Retry(durable.RetryPolicy{Attempts: 2, Delay: 50 * time.Millisecond}))...)
	case Once:
		return durable.Step(ctx, name, work, append(options, durable.AtMostOnce())...)
	case Tx:
		return durable.TxStep(ctx, name, func(ctx context.Context, tx pgx.Tx) (string, error) {
			value, err := work(ctx)
			if err == nil {
				_, err = tx.Exec(ctx, "INSERT INTO ledger (path, value) VALUES ($1, $2)", path, value)
			}
			// The role's timeouts are the only trouble with the database that may fail an attempt.
			if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Severity == "ERROR" && strings.Contains(refusal.Message, "timeout") {
				p.Log.Add(effects.Effect{Kind: effects.TimedOut, Path: path, Value: value})
			}
			return value, err
		}, append(options, durable.Retry(durable.RetryPolicy{Delay: 50 * time.Millisecond}))...)
	case Sleep:
		return op.Name, p.sleep(ctx, path, op.Takes)
	case Receive:
		return Note.Receive(ctx, durable.Forever)
	case Drained:
		return Note.Receive(ctx, op.Takes)
	case Emit:
		return op.Name, Output.Append(ctx, op.Name)
	case Block:
		return durable.Signal[string]{Name: "never"}.Receive(ctx, durable.Forever)
	}
	return "", fmt.Errorf("no such verb: %q", op.Do)
}

func (p *Performer) race(ctx durable.Context, path string, op Op) (Values, error) {
	branch := durable.Go(ctx, op.Name, func(ctx durable.Context) (Values, error) { return p.sequence(ctx, Script{Ops: op.Ops}) })
	var note string
	winner, err := durable.Race(ctx, op.Name, Note.Into(&note), durable.After(op.Takes), branch)
	if err != nil {
		return nil, err
	}
	won := p.saw(path+winnerSuffix, strconv.Itoa(winner))
	if winner != 0 {
		if note, err = Note.Receive(ctx, durable.Forever); err != nil {
			return nil, err
		}
	}
	values, err := branch.Wait(ctx)
	if err != nil {
		return nil, err
	}
	values[path], values[path+winnerSuffix] = p.saw(path, note), won
	return values, nil
}

// work is the function of every step.
func (p *Performer) work(ctx context.Context, path string, op Op) (string, error) {
	value := fmt.Sprintf("%s#%d", p.Process, p.calls.Add(1))
	p.Log.Add(effects.Effect{Kind: effects.Began, Path: path, Value: value, Key: durable.StepKey(ctx)})
	attempt := durable.StepAttempt(ctx)
	if attempt > 1 {
		p.Log.Add(effects.Effect{Kind: effects.Attempt, Path: path, Value: strconv.Itoa(attempt)})
	}
	if _, bounded := ctx.Deadline(); bounded {
		return "", errors.New("a step without a timeout was given a deadline")
	}
	if op.Gated {
		select {
		case <-p.Gate:
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	}
	if err := Idle(ctx, op.Takes); err != nil {
		return "", err
	}
	switch {
	case op.Do == Crash:
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	case op.Do == Flaky && attempt == 1:
		return "", errors.New("the first attempt fails")
	}
	p.Log.Add(effects.Effect{Kind: effects.Ended, Path: path, Value: value})
	if op.Do == Doomed || op.Do == Shaky && rand.IntN(2) == 0 {
		return "", errPlanned.Withf("%s", value)
	}
	return value, nil
}

// Idle lets time pass, unless ctx ends first.
func Idle(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Claimed implements [durable.Observer].
func (p *Performer) Claimed(run *durable.Identity, _ time.Duration, recovered bool) {
	if recovered {
		p.Log.Add(effects.Effect{Kind: effects.Recovered, Path: run.UID})
	}
}

// Stalled implements [durable.StallObserver].
func (p *Performer) Stalled(_, uid string, cause *durable.Error) {
	p.Log.Add(effects.Effect{Kind: effects.Stalled, Path: uid, Value: cause.Code, Key: string(p.Build)})
}

// Step implements [durable.Observer].
func (*Performer) Step(ctx context.Context, _ *durable.Identity, _ string) (context.Context, func(error)) {
	return ctx, func(error) {}
}

// Ended implements [durable.Observer].
func (*Performer) Ended(string, durable.Status) {}
