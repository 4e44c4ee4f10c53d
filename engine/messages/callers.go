package messages

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// This file takes the answers to updates back to the runs that called them.

// callersAtOnce bounds the callers whose answers are on their way, and can share commits.
const callersAtOnce = 256

// TellCaller gives an answer to the run that made a call, if one did and it has had none, and then calls next.
func TellCaller(t *transition.Txn, call store.Call, answer store.Payload, next func(*transition.Txn)) transition.Stage {
	if call.Caller == (store.ID{}) {
		next(t)
		return nil
	}
	return tell(t, call, store.Message{Topic: call.Topic, Key: call.Topic, Outcome: store.Outcome{Value: answer}}, next)
}

// tell delivers a message to a call's caller, unless that has it already or has the answer.
func tell(t *transition.Txn, call store.Call, message store.Message, next func(*transition.Txn)) transition.Stage {
	ref := store.Ref{ID: call.Caller}
	t.Lock(ref)
	return func(t *transition.Txn) (transition.Stage, error) {
		caller, err := t.Locked(ref)
		if errors.Is(err, durabletype.ErrNotFound) {
			next(t)
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		sending := store.Receipt{UID: caller.UID, Key: call.Topic}
		answer, same := sending, store.Receipt{UID: caller.UID, Key: message.Key}
		t.Batch.Receipts = append(t.Batch.Receipts, &answer, &same)
		return func(t *transition.Txn) (transition.Stage, error) {
			if t.Sent[sending] || caller.UID != sending.UID {
				return nil, transition.ErrBusy
			}
			if answer.Run == (store.ID{}) && same.Run == (store.ID{}) && caller.MayGoOn() {
				if caller.InboxBytes+message.Size() > durabletype.MaxHistoryBytes {
					message.Value = noRoom
				}
				t.NoteSent(sending)
				t.Deliver(caller, message)
			}
			next(t)
			return nil, nil
		}, nil
	}
}

var noRoom = store.PlainValue(store.Reply{Failure: durabletype.ErrTooLarge.Withf(
	"the run has no room for the answer, since its messages hold at most %d bytes; use ContinueAsNew", durabletype.MaxHistoryBytes)}).Value

// TellCallers gives one answer to the runs that made some calls, each through a write of its own.
func TellCallers(calls []store.Call, answer store.Payload, write func(size int, next transition.RunStage) error) error {
	return eachFromRun(calls, func(call store.Call) error {
		return write(0, func(t *transition.Txn, _ *transition.Run) (transition.Stage, error) {
			return TellCaller(t, call, answer, func(*transition.Txn) {}), nil
		})
	})
}

// TellCallersOfEnding tells the runs that wait for a run's answers that it has ended. That is not its last word: a retry may yet answer.
func TellCallersOfEnding(ctx context.Context, runner *transition.Runner, id store.ID) error {
	history, ended := &store.History{}, &store.Lookup{}
	err := runner.Do(ctx, 0, transition.WithRun(store.Ref{ID: id}, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		// One that has been retried, or may yet pass its messages on, gets another chore.
		if *history, *ended = (store.History{Run: id}), (store.Lookup{Ref: store.Ref{ID: id}, WithValue: true}); r.Was.Ended() && !r.MayRestart {
			t.Batch.Histories, t.Batch.Lookups = append(t.Batch.Histories, history), append(t.Batch.Lookups, ended)
		}
		return nil, nil
	}))
	if err != nil || ended.Run == nil {
		return err
	}
	var calls []store.Call
	answers := journal.Answers(history.Records)
	for _, message := range history.Messages {
		if answers[message.Token] == "" {
			calls = append(calls, message.Call())
		}
	}
	notice, _ := runner.Coder.EncodeReply(store.Reply{Failure: unanswered(runner, ended.Run)}, nil)
	return eachFromRun(calls, func(call store.Call) error {
		return runner.Do(ctx, len(notice), func(t *transition.Txn) (transition.Stage, error) {
			return tell(t, call, store.Message{Topic: call.Topic, Key: call.Topic + "/ended", Outcome: store.Outcome{Value: notice}}, func(*transition.Txn) {}), nil
		})
	})
}

func eachFromRun(calls []store.Call, tell func(store.Call) error) error {
	var group errgroup.Group
	group.SetLimit(callersAtOnce)
	for _, call := range calls {
		if call.Caller != (store.ID{}) {
			group.Go(func() error { return tell(call) })
		}
	}
	return group.Wait()
}
