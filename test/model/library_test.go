package model

import (
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

var (
	state  = durable.State[string]{Name: "state"}
	stream = durable.Stream[string]{Name: "stream"}
)

func workflow(i int) durable.Workflow[input, string] {
	return durable.Workflow[input, string]{Name: workflowName(i)}
}

func signalNamed(name string) durable.Signal[string] {
	return durable.Signal[string]{Name: name, Once: isOnce(name)}
}

// library is the real operations.
type library struct {
	ctx        durable.Context
	workflow   int
	deployment *deployment
}

func (l library) with(ctx durable.Context) library {
	l.ctx = ctx
	return l
}

func (l library) Step(name string, atMostOnce bool, attempts int, fn func(string) (string, error)) (string, error) {
	var options []durable.Option
	if atMostOnce {
		options = append(options, durable.AtMostOnce())
	}
	if attempts > 1 {
		options = append(options, durable.Retry(durable.RetryPolicy{Attempts: attempts, Delay: brief}))
	}
	return durable.Step(l.ctx, name, func(ctx context.Context) (string, error) { return fn(durable.StepKey(ctx)) }, options...)
}

func (l library) Receive(signal string, timeout time.Duration) (string, error) {
	return signalNamed(signal).Receive(l.ctx, timeout)
}

func (l library) Set(value string) error       { return state.Set(l.ctx, value) }
func (l library) Append(value string) error    { return stream.Append(l.ctx, value) }
func (l library) Settle() error                { return l.ctx.Settle() }
func (l library) WithoutCancel() operations    { return l.with(l.ctx.WithoutCancel()) }
func (l library) ContinueAsNew(in input) error { return workflow(l.workflow).ContinueAsNew(in) }

func (l library) Go(name string, fn func(operations) (string, error)) future {
	return l.future(durable.Go(l.ctx, name, func(ctx durable.Context) (string, error) { return fn(l.with(ctx)) }))
}

func (l library) Map(name string, items, limit int, fn func(operations, int) (string, error)) ([]string, error) {
	indexes := make([]int, items)
	for i := range indexes {
		indexes[i] = i
	}
	return durable.Map(l.ctx, name, indexes, limit, func(ctx durable.Context, i int) (string, error) { return fn(l.with(ctx), i) })
}

func (l library) Child(i int, uid string, in input, policy durable.ChildPolicy) (future, error) {
	var options []durable.Option
	if policy != "" {
		options = append(options, durable.OnParentEnd(policy))
	}
	child, err := workflow(i).Child(l.ctx, uid, in, options...)
	return l.future(child), err
}

func (l library) future(f *durable.Future[string]) future {
	return future{func() (string, error) { return f.Wait(l.ctx) }, func() error { return f.Cancel(l.ctx) }}
}
