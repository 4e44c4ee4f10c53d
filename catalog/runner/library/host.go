package library

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/catalog/runner/walker"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// maxHistoryBytes keeps a run whose steps carry much state well below the library's limit.
const maxHistoryBytes = 32 << 20

// walkHost is the walker's host for one execution of a run.
type walkHost struct {
	*Host
	ctx   durable.Context
	entry *catalog.Entry
	uid   string
	// line is the key of the line that the run is in, or empty.
	line  string
	bytes int
	full  bool
	// waitNames has, for each step, the name under which its next wait is recorded: the one that it had when it
	// asked for the wait. So a rename leaves the waits of open runs as they were.
	waitNames map[string]string
}

func (h *Host) newWalkHost(ctx durable.Context, entry *catalog.Entry, state *walker.State) *walkHost {
	host := &walkHost{Host: h, ctx: ctx, entry: entry, uid: ctx.UID(), line: ctx.Labels()[catalog.LineLabel], waitNames: map[string]string{}}
	for _, cursor := range append(slices.Clip(state.Deferred), state.Current) {
		host.waitNames[entry.CurrentName(cursor.Step)] = cursor.Step
	}
	return host
}

// record is what a call stores.
type record struct {
	stepcall.Reply
	// Step is the name that the step had. Older records have none.
	Step string `json:"step,omitempty"`
	// Full has the run continue as new. It is stored because a process with other limits may replay the run.
	Full bool `json:"full,omitempty"`
}

func (h *walkHost) context(mode walker.Mode) durable.Context {
	if mode.IgnoreCancel {
		return h.ctx.WithoutCancel()
	}
	return h.ctx
}

func (h *walkHost) Call(in stepcall.Invocation, mode walker.Mode) (stepcall.Reply, error) {
	var options []durable.Option
	if mode.AtMostOnce {
		options = append(options, durable.AtMostOnce())
	}
	step, _ := h.entry.Step(in.Step)
	if step.Was != "" {
		options = append(options, durable.Was(step.Was))
	}
	length := h.ctx.HistoryLength() + 1
	stored, err := durable.Step(h.context(mode), in.Step, func(ctx context.Context) (record, error) {
		reply, err := h.invoke(ctx, in, mode)
		return record{Reply: reply.ForStorage(), Step: in.Step, Full: length >= h.HistoryLimit || h.bytes+len(reply.State) >= maxHistoryBytes}, err
	}, options...)
	h.bytes, h.full = h.bytes+len(stored.State), h.full || stored.Full
	h.waitNames[in.Step] = cmp.Or(stored.Step, step.Was, in.Step)
	if errors.Is(err, durable.ErrBadValue) || errors.Is(err, durable.ErrTooLarge) {
		// The run fails as by a refusal, so that it still cleans up.
		return stepcall.Reply{Failure: catalog.Failure(catalog.CodeInvalid, "%v", err)}, nil
	}
	return stored.Reply, err
}

func (h *walkHost) invoke(step context.Context, in stepcall.Invocation, mode walker.Mode) (stepcall.Reply, error) {
	if err := h.awaitBackend(step); err != nil {
		return stepcall.Reply{}, err
	}
	// The cause of a cancel is the same on every engine, so it leaves out the reason that the library adds.
	ctx, stop := context.WithCancelCause(context.WithoutCancel(step))
	defer stop(nil)
	defer context.AfterFunc(step, func() {
		cause := context.Cause(step)
		if errors.Is(cause, durable.ErrCancelled) {
			cause = durabletype.ErrCancelled
		}
		stop(cause)
	})()

	invoke := func() stepcall.Reply { return h.service.Invoke(ctx, in, h.progress(ctx, in, mode.AtMostOnce)) }
	var reply stepcall.Reply
	if h.Around != nil {
		reply = h.Around(ctx, in, invoke)
	} else {
		reply = invoke()
	}
	if reply.Failure != nil && step.Err() != nil {
		return reply, context.Cause(step) // the step did not fail: it was stopped
	}
	if reply.Partial {
		return reply, partialResult.SetInStep(ctx, reply.Value)
	}
	return reply, nil
}

func (h *walkHost) Wait(step string, wait catalog.Wait, mode walker.Mode) (woken walker.Woken, err error) {
	var cases []durable.Case
	for _, name := range wait.Signals {
		cases = append(cases, durable.Signal[json.RawMessage]{Name: name}.Into(&woken.Payload))
	}
	if !wait.Until.IsZero() {
		cases = append(cases, durable.At(wait.Until))
	}
	if wait.For > 0 {
		cases = append(cases, durable.After(wait.For))
	}
	winner, err := durable.Race(h.context(mode), h.waitNames[step], cases...)
	if err != nil {
		return walker.Woken{}, err
	}
	if winner < len(wait.Signals) {
		woken.Signal = wait.Signals[winner]
	}
	woken.Elapsed = wait.For > 0 && winner == len(cases)-1
	return woken, nil
}

func (h *walkHost) Settle() error {
	if err := h.leaveLine(); err != nil {
		return err
	}
	return h.ctx.Settle()
}

func (h *walkHost) Full() bool { return h.full }
