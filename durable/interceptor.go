package durable

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/intercept"
)

// Interceptor wraps what a client does, for [Config.Interceptors]. Any field may be nil.
//
// Each function calls next once, with ctx or a context derived from it, or refuses by returning an error without
// calling it. A panic before next refuses with [ErrPanic]. After next it can't turn a success into a failure or a
// failure into a success, but it may give a caller or a step another error in place of next's.
//
// Nothing is called for an operation that is replayed, or by a rehearsal.
type Interceptor struct {
	// Start wraps a start, the start of a child, and the storing of a schedule, but not its ticks. The run gets the
	// [Carried] values of the context that next is given. A refusal is the call's error, and a child's is recorded.
	Start func(ctx context.Context, call StartCall, next func(context.Context) error) error
	// Send wraps the sending of a signal, or of an update and the wait for its answer, as Start does a start.
	// One that may start its run then passes through Start too, whether or not it does.
	Send func(ctx context.Context, call SendCall, next func(context.Context) error) error
	// Run wraps each turn of a run on a worker: from its claim until it waits, ends or is handed over. next returns
	// the error that the function failed or stalled with. The turn's steps see what it adds to the context, but
	// it can change neither the run's Carried values nor its deadline. A refusal stalls the run with [ErrNotAllowed].
	Run func(ctx context.Context, run *Identity, next func(context.Context) error) error
	// Step wraps each call of a step's function. A refusal is that attempt's error, so the step's retry policy
	// applies unless it is from [Refuse].
	Step func(ctx context.Context, call StepCall, next func(context.Context) error) error
}

type (
	// StartCall is a start, as an [Interceptor] sees it.
	StartCall = durabletype.StartCall
	// SendCall is the sending of a signal or an update, as an [Interceptor] sees it.
	SendCall = durabletype.SendCall
	// StepCall is an attempt of a step, as an [Interceptor] sees it.
	StepCall = durabletype.StepCall
)

func (c *Config) chains() (chains intercept.Chains) {
	for _, i := range c.Interceptors {
		chains.Start.Add(i.Start, c.Logger)
		chains.Send.Add(i.Send, c.Logger)
		chains.Run.Add(i.Run, c.Logger)
		chains.Step.Add(i.Step, c.Logger)
	}
	return chains
}
