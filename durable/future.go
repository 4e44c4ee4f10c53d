package durable

import (
	"context"
	"errors"
	"strconv"

	"github.com/datalayer/datalayer-durable/durable/internal/option"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
	"github.com/datalayer/datalayer-durable/engine/exec/steps"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Future is the outcome of a branch or a child, yet to come. Any branch of the run may wait for it,
// any number of times. It is also a [Race] case.
type Future[T any] struct {
	// One of these three is set.
	branch *exec.Branch
	child  store.Started
	err    error

	value T
}

// Go runs fn alongside its caller, as a branch with its own [Context]. Branches must share nothing
// but futures. One that is unfinished when the function that started it returns is ended with it.
// Its only option is [Was].
func Go[T any](ctx Context, name string, fn func(Context) (T, error), options ...Option) *Future[T] {
	s, err := gather(option.Branch, options)
	if err != nil {
		return &Future[T]{err: err}
	}
	return startBranch(ctx, name, s.Edit.Was, fn)
}

func startBranch[T any](ctx Context, name string, was *steps.Former, fn func(Context) (T, error)) *Future[T] {
	f := &Future[T]{}
	f.branch, f.err = ctx.branch.Go(name, was, func(branch *exec.Branch) (err error) {
		f.value, err = fn(Context{branch: branch, ignoresCancel: ctx.ignoresCancel})
		return err
	})
	return f
}

// GoStep runs a [Step] in a branch of its own.
func GoStep[T any](ctx Context, name string, fn func(context.Context) (T, error), options ...Option) *Future[T] {
	s, _ := gather(option.Step, options) // The step reports a bad option.
	return startBranch(ctx, name, s.Edit.Was, func(ctx Context) (T, error) { return Step(ctx, name, fn, options...) })
}

// Wait returns the outcome, holding no slot while it waits for a child. A cancel interrupts the wait
// for a child at once; it reaches a branch through that branch's own operations.
func (f *Future[T]) Wait(ctx Context) (T, error) {
	if f.branch != nil {
		return orZero(&f.value, ctx.branch.Join(f.branch))
	}
	var result T
	if f.err != nil {
		return result, f.err
	}
	err := ops.ChildResult(ctx.branch, f.child, ctx.ignoresCancel, &result)
	return orZero(&result, err)
}

// UID returns a child's uid. It is empty for a branch.
func (f *Future[T]) UID() string { return f.child.UID }

func (f *Future[T]) condition() ops.Case {
	switch {
	case f == nil:
		return ops.Case{}
	case f.err != nil:
		return ops.Unmeetable(f.err)
	case f.branch != nil:
		return ops.OnBranch(f.branch)
	}
	return ops.OnChild(f.child.ID)
}

// All waits for every future. It returns their results in order, with zero values for those that
// failed, and their errors joined.
func All[T any](ctx Context, futures ...*Future[T]) ([]T, error) {
	results, errs := make([]T, len(futures)), make([]error, len(futures))
	for i, future := range futures {
		results[i], errs[i] = future.Wait(ctx)
	}
	return results, errors.Join(errs...)
}

// Map calls fn for each item in a branch of its own, at most limit at a time, and returns as [All]
// does. One item's failure doesn't stop the others. Its only option is [Was].
func Map[In, Out any](ctx Context, name string, items []In, limit int, fn func(Context, In) (Out, error), options ...Option) ([]Out, error) {
	if limit < 1 {
		return nil, ErrInvalid.Withf("the limit of %q must be at least 1", name)
	}
	var results []Out
	var failures error
	_, err := Go(ctx, name, func(ctx Context) (struct{}, error) {
		futures := make([]*Future[Out], len(items))
		for i, item := range items {
			if err := ctx.branch.Throttle(limit); err != nil {
				return struct{}{}, err
			}
			futures[i] = Go(ctx, strconv.Itoa(i), func(ctx Context) (Out, error) { return fn(ctx, item) })
		}
		results, failures = All(ctx, futures...)
		return struct{}{}, nil
	}, options...).Wait(ctx)
	if err != nil {
		return nil, err
	}
	return results, failures
}
