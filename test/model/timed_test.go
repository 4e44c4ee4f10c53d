package model

import (
	"context"
	"fmt"

	"github.com/datalayer/datalayer-durable/durable"
)

// timing is what decides when a step, which has two attempts, is tried again.
type timing string

const (
	// soonerThanPolicy has the error ask for a brief delay, where the policy has a long one.
	soonerThanPolicy timing = "asking for a brief delay"
	// beyondTotal has it ask for a delay that its total timeout has no room for.
	beyondTotal timing = "asking for a delay beyond its total timeout"
	// noProgress has a failing attempt hang until its progress timeout ends it.
	noProgress timing = "hanging"
)

type timedStep struct {
	plain
	name   string
	fails  []int
	timing timing
}

func (s timedStep) run(f frame) error {
	return f.note(f.TimedStep(s.name, s.timing, f.effect(s.name, s.fails)))
}

func (s timedStep) String() string {
	return fmt.Sprintf("step %s failing on calls %v by %s", s.name, s.fails, s.timing)
}

func timedStatements(a *author, in scope) []choice[statement] {
	return []choice[statement]{{12, func() statement {
		name := a.name(when(in.inLoop, repeated+"-") + "s")
		return timedStep{name: name, fails: pick(a, nil, []int{1}, []int{1}, []int{1, 2}), timing: pick(a, soonerThanPolicy, beyondTotal, noProgress)}
	}}}
}

func (b branch) TimedStep(name string, how timing, fn func(string) (string, error)) (string, error) {
	attempts := 2
	if how == beyondTotal {
		attempts = 1
	}
	return b.Step(name, false, attempts, func(key string) (string, error) {
		value, err := fn(key)
		if err != nil && how != soonerThanPolicy {
			err = durable.ErrTimeout
		}
		return value, err
	})
}

func (l library) TimedStep(name string, how timing, fn func(string) (string, error)) (string, error) {
	policy, limit, delay := durable.RetryPolicy{Attempts: 2, Delay: brief}, durable.TotalTimeout(long), 2*long
	switch how {
	case soonerThanPolicy:
		policy.Delay, policy.MaxDelay, delay = long, long, brief
	case noProgress:
		limit, delay = durable.ProgressTimeout(brief), 0
	case beyondTotal:
	}
	return durable.Step(l.ctx, name, func(ctx context.Context) (string, error) {
		value, err := fn(durable.StepKey(ctx))
		if err == nil {
			return value, nil
		}
		if how == noProgress {
			<-ctx.Done()
		}
		return "", durable.RetryAfter(err, delay)
	}, durable.Retry(policy), limit)
}
