package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/internal/shape"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// Signal is a message for a run.
type Signal struct {
	UID, Name string
	Value     any
	// Shape is that of a type which Value is known to fit.
	Shape string
	By    string
	// Key makes a repeated send succeed without a second message.
	Key string
	// Once refuses the signal if the run has had one of this name, or can no longer act on it.
	Once bool
	// Before, if set, refuses the signal from that time on.
	Before time.Time
}

// identity returns the message's key, and the token by which a repeat of it is recognised.
func (s *Signal) identity() (key string, token store.ID) {
	token = store.NewID()
	if s.Key != "" {
		token = store.DerivedID(store.ID{}, s.Name, s.Key)
	}
	if s.Once {
		return store.OnceKeyPrefix + s.Name, token
	}
	return token.String(), token
}

// Signal delivers a signal. With a tx, it takes effect when that commits.
func (e *Engine) Signal(ctx context.Context, tx store.Tx, signal Signal) error {
	untidy := e.tidySignal(ctx, tx, &signal)
	err := cmp.Or(untidy, durabletype.CheckName("uid", signal.UID), durabletype.CheckName("the signal's name", signal.Name),
		durabletype.CheckOptionalName("the caller", signal.By), durabletype.CheckOptionalName("the idempotency key", signal.Key))
	if err != nil {
		return err
	}
	message := store.Message{Topic: store.SignalTopic(signal.Name), By: signal.By}
	text, err := payload.Coder{}.Encode(signal.Value)
	if err == nil {
		message.Value, err = e.Coder.Seal(text)
	}
	if err != nil {
		return err
	}
	message.Key, message.Token = signal.identity()
	fits := []string{"", signal.Shape}
	for {
		err := e.deliver(ctx, tx, &signal, message, fits)
		if name, ok := errors.AsType[respelled](err); ok {
			signal.Name = string(name)
			return e.Signal(ctx, tx, signal)
		}
		wanted, unchecked := errors.AsType[uncheckedShapes](err)
		if !unchecked {
			return err
		}
		// A large value must not hold up a transaction that others share, so it is checked between two tries.
		for _, expected := range wanted {
			if err = shape.Check(expected, []byte(text)); err == nil {
				fits = append(fits, expected)
				break
			}
		}
		if err != nil {
			return durabletype.ErrInvalid.Withf("the value is not of the type that the run's workflow takes for %q: %v", signal.Name, err)
		}
	}
}

// uncheckedShapes asks for a signal to be sent again once its value is known to fit one of them.
type uncheckedShapes []string

func (uncheckedShapes) Error() string { return "the signal's type is yet to be checked" }

// deliver stores a signal whose value is known to fit some shapes.
func (e *Engine) deliver(ctx context.Context, tx store.Tx, signal *Signal, message store.Message, fits []string) error {
	sending := store.Receipt{UID: signal.UID, Key: message.Key}
	askFleet := false
	return e.Write(ctx, tx, message.Size(), func(t *transition.Txn) (transition.Stage, error) {
		receipt := sending
		t.Batch.Receipts = append(t.Batch.Receipts, &receipt)
		if askFleet {
			t.ReadFleet()
		}
		return transition.WithRun(store.Ref{UID: signal.UID}, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
			if receipt.Token == message.Token {
				return nil, nil
			}
			if t.Sent[sending] {
				return nil, transition.ErrBusy
			}
			if err := signal.refusal(&r.Row, t.Now, receipt.Token != store.ID{}, message.Size()); err != nil {
				return nil, err
			}
			if err := cmp.Or(signal.misspelt(&r.Row, t.Fleet.Executors), signal.misfit(&r.Row, t.Fleet.Executors, fits)); err != nil && !askFleet {
				askFleet = true // A worker that takes it may have only just started.
				return nil, transition.ErrBusy
			} else if err != nil {
				return nil, err
			}
			if t.Sent == nil {
				t.Sent = map[store.Receipt]bool{}
			}
			t.Sent[sending] = true
			t.Deliver(r, message)
			return nil, nil
		})(t)
	})
}

func (s *Signal) refusal(run *store.Row, now time.Time, alreadySent bool, size int) error {
	check := durabletype.SignalCheck{
		Name: s.Name, Once: s.Once, AlreadySent: alreadySent, Before: s.Before, Now: now,
		RunEnding: run.Cancel != nil || run.Settled, RunEnded: run.Status.Ended(),
	}
	if err := check.Refusal(); err != nil {
		return err
	}
	if run.Inbox-run.InboxSpent >= durabletype.MaxRecords || run.InboxBytes+size > durabletype.MaxHistoryBytes {
		return durabletype.ErrTooLarge.Withf("a run takes at most %d signals, of %d bytes in all", durabletype.MaxRecords, durabletype.MaxHistoryBytes)
	}
	return nil
}

// misfit refuses a signal that no live worker could receive, as far as they have declared their signals,
// or as the run's wait shows. While a deploy is under way, it is enough that one version could.
func (s *Signal) misfit(run *store.Row, executors []durabletype.Executor, fits []string) error {
	var shapes, names []string
	live := false
	for _, x := range executors {
		if x.Silent || !slices.Contains(x.Workflows, run.Workflow) {
			continue
		}
		live = true
		declared := x.Signals[run.Workflow]
		if expected, ok := declared[s.Name]; ok {
			shapes = append(shapes, expected)
		} else if len(declared) > 0 {
			names = slices.AppendSeq(names, maps.Keys(declared))
		} else if x.Build == run.Build {
			shapes = append(shapes, run.Expects[s.Name])
		} else {
			return nil
		}
	}
	switch {
	case !live:
		shapes = append(shapes, run.Expects[s.Name])
	case len(shapes) == 0:
		slices.Sort(names)
		return durabletype.ErrInvalid.Withf("%s has no signal %q; its Handle declares only %q", run.Workflow, s.Name, slices.Compact(names))
	}
	if slices.ContainsFunc(shapes, func(expected string) bool { return slices.Contains(fits, expected) }) {
		return nil
	}
	return uncheckedShapes(shapes)
}
