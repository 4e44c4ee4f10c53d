package messages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// This file takes the answers to updates back to the runs that called them. The key of such a message is its topic.

// callersAtOnce bounds the callers whose answers are on their way, and can share commits.
const callersAtOnce = 256

// TellCaller gives a run's answer to the run that made the call, and then calls next.
// A caller whose lock is held is told later, so that it holds up no other.
func TellCaller(t *transition.Txn, r *transition.Run, call store.Call, answer store.Payload, next func(*transition.Txn)) transition.Stage {
	return tell(t, call, call.Topic, answer, func(t *transition.Txn, busy error) error {
		if busy != nil {
			Owe(t, r, call)
		}
		next(t)
		return nil
	})
}

// Owe has a chore give the callers that are runs the answers that a run has stored for them.
func Owe(t *transition.Txn, r *transition.Run, calls ...store.Call) {
	if calls = fromRuns(calls); len(calls) > 0 {
		r.Owed = slices.Concat(r.Owed, calls)
		t.Touch(r)
		t.AddChore(r)
	}
}

func fromRuns(calls []store.Call) []store.Call {
	return slices.DeleteFunc(slices.Clone(calls), func(call store.Call) bool { return call.Caller == store.ID{} })
}

// tell delivers a reply under a key, unless the caller has that already or has its answer. done is given ErrBusy if it can't.
func tell(t *transition.Txn, call store.Call, key string, reply store.Payload, done func(t *transition.Txn, busy error) error) transition.Stage {
	ref := store.Ref{ID: call.Caller}
	t.Lock(ref)
	return func(t *transition.Txn) (transition.Stage, error) {
		caller, err := t.Locked(ref)
		if errors.Is(err, durabletype.ErrNotFound) {
			return nil, done(t, nil)
		} else if err != nil {
			return nil, done(t, err)
		}
		sending := store.Receipt{UID: caller.UID, Key: call.Topic}
		answer, same := sending, store.Receipt{UID: caller.UID, Key: key}
		t.Batch.Receipts = append(t.Batch.Receipts, &answer, &same)
		return func(t *transition.Txn) (transition.Stage, error) {
			if t.Sent[sending] || caller.UID != sending.UID {
				return nil, done(t, transition.ErrBusy)
			}
			if answer.Run == (store.ID{}) && same.Run == (store.ID{}) && caller.MayGoOn() {
				message := store.Message{Topic: call.Topic, Key: key, Outcome: store.Outcome{Value: reply}}
				if caller.InboxBytes+message.Size() > durabletype.MaxHistoryBytes {
					message.Value = noRoom
				}
				t.NoteSent(sending)
				t.Deliver(caller, message)
			}
			return nil, done(t, nil)
		}, nil
	}
}

func untilFree(_ *transition.Txn, busy error) error { return busy }

var noRoom = store.PlainValue(store.Reply{Failure: durabletype.ErrTooLarge.Withf(
	"the run has no room for the answer, since its messages hold at most %d bytes; use ContinueAsNew", durabletype.MaxHistoryBytes)}).Value

// TellOwed gives the answers that a run owes.
func TellOwed(ctx context.Context, runner *transition.Runner, run *store.Row) error {
	return eachCall(run.Owed, func(call store.Call) error {
		return runner.Do(ctx, 0, func(t *transition.Txn) (transition.Stage, error) {
			stored := &store.Receipt{UID: run.UID, Key: call.Key(), WithReply: true}
			t.Batch.Receipts = append(t.Batch.Receipts, stored)
			return transition.WithRun(store.Ref{ID: run.ID}, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
				if r.UID != run.UID {
					return nil, transition.ErrFenced // Its uid has been started again since it was read.
				}
				return func(t *transition.Txn) (transition.Stage, error) {
					return tell(t, call, call.Topic, cmp.Or(stored.Reply, forgottenAnswer), func(t *transition.Txn, busy error) error {
						if busy == nil {
							r.Owed = slices.DeleteFunc(slices.Clone(r.Owed), func(owed store.Call) bool { return owed == call })
							t.Touch(r)
						}
						return busy
					}), nil
				}, nil
			})(t)
		})
	})
}

var forgottenAnswer = store.PlainValue(store.Reply{Failure: durabletype.ErrNotFound.Withf("the run has answered, and its answer is no longer stored")}).Value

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
	return eachCall(fromRuns(calls), func(call store.Call) error {
		return runner.Do(ctx, len(notice), func(t *transition.Txn) (transition.Stage, error) {
			return tell(t, call, fmt.Sprintf("%s/%s@%d", call.Topic, id, ended.Run.Generation), notice, untilFree), nil
		})
	})
}

func eachCall(calls []store.Call, tell func(store.Call) error) error {
	var group errgroup.Group
	group.SetLimit(callersAtOnce)
	for _, call := range calls {
		group.Go(func() error { return tell(call) })
	}
	return group.Wait()
}

// UnlessAbandoned calls next if a locked run has the answer to a call that it made, or may yet get it. Otherwise it says why not.
func UnlessAbandoned(t *transition.Txn, caller *store.Row, call store.Call, next func() error) transition.Stage {
	uid := store.CalledUID(call.Topic)
	told, sent := &store.Receipt{UID: caller.UID, Key: call.Topic}, &store.Receipt{UID: uid, Key: call.Key(), WithReply: true}
	t.Batch.Receipts = append(t.Batch.Receipts, told, sent)
	return func(t *transition.Txn) (transition.Stage, error) {
		switch {
		case told.Run != store.ID{} || sent.Reply != "":
			return nil, next()
		case sent.Run == store.ID{}:
			return nil, durabletype.ErrNotFound.Withf("%q had the request, and has been deleted; to call anew, fork this run from this step", uid)
		}
		holder := &store.Lookup{Ref: holderRef(uid, sent.Run)}
		t.Batch.Lookups = append(t.Batch.Lookups, holder)
		return func(*transition.Txn) (transition.Stage, error) {
			if run := holder.Run; run == nil || run.Status.Ended() && !run.MayRestart && !slices.Contains(run.Owed, call) {
				return nil, durabletype.ErrEnded.Withf("%q has ended without answering; retry it first or, to call anew, fork this run from this step", uid)
			}
			return nil, next()
		}, nil
	}
}
