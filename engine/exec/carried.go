package exec

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/carry"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Config returns what the executions of the worker share.
func (x *Execution) Config() *host.Config { return x.config }

// Carried returns the run's values, or why they can't be read.
func (x *Execution) Carried() (carry.Values, error) { return x.carried, x.carriedErr }

// Turn returns the context of the claim that the branch is executed under, and the worker's config. It needs mu.
func (b *Branch) Turn() (context.Context, *host.Config) { return b.x.ctx, b.x.config }

// stepParent returns the context, which never ends, that the branch's next step derives its own from.
func (b *Branch) stepParent() context.Context {
	x, ctx := b.x, b.x.config.StepContext
	if x.rehearsal == nil && !x.config.Interceptors.Run.Empty() {
		ctx = context.WithoutCancel(x.ctx)
	}
	if x.carried == nil && b.sender == nil {
		return ctx
	}
	return carry.Sender.With(carry.Own.With(ctx, x.carried), b.sender)
}

// Values returns a context with the values that the branch's next step would get. It takes mu itself.
func (b *Branch) Values() context.Context {
	b.x.mu.Lock()
	defer b.x.mu.Unlock()
	return b.stepParent()
}

// SetSender gives the branch the values of the signal that it has just received, or none. It needs mu.
func (b *Branch) SetSender(stored store.Payload) {
	var err error
	b.sender, err = carry.Open(b.Coder(), stored)
	b.stallIfUnreadable("the values that the signal carries", err)
}

// ReadCarried decodes one of the values of the run, or of the branch's sender, and reports whether there is one.
func (b *Branch) ReadCarried(slot carry.Slot, name string, into any) (bool, error) {
	if err := b.Enter(); err != nil {
		return false, err
	}
	defer b.End()
	values := b.x.carried
	if slot == carry.Sender {
		values = b.sender
	}
	if _, found := values[name]; !found {
		return false, nil
	}
	var err error
	b.x.unlocked(func() { err = carry.Read(values, name, into) })
	b.stallIfUnreadable("the carried value "+name, err)
	return true, nil
}

func (b *Branch) stallIfUnreadable(what string, err error) {
	if err != nil {
		b.stallUnreadable(durabletype.ErrBadValue, what, err)
	}
}
