package messages

import (
	"cmp"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// A uid can have one run after another. The latest has the uid itself, and each earlier one has it with a suffix.

// starter is the run that a message starts if it is left unread.
type starter struct {
	Workflow  string               `json:"workflow"`
	Queue     string               `json:"queue"`
	Priority  durabletype.Priority `json:"priority,omitzero"`
	Key       string               `json:"key,omitzero"`
	StartedBy string               `json:"by,omitzero"`
	Labels    map[string]string    `json:"labels,omitzero"`
	Input     store.Payload        `json:"input"`
	Delay     time.Duration        `json:"delay,omitzero"`
	Timeout   time.Duration        `json:"timeout,omitzero"`
	Detail    store.Detail         `json:"detail,omitzero"`
}

func starterOf(run *store.Insert) starter {
	return starter{run.Workflow, run.Queue, run.Priority, run.Key, run.StartedBy, run.Labels, run.Input, run.Delay, run.Timeout, run.Detail}
}

func (s *starter) run(uid string) *store.Insert {
	row := store.Row{ID: store.NewID(), UID: uid, Workflow: s.Workflow, Queue: s.Queue, Priority: s.Priority, Key: s.Key, Detail: s.Detail}
	return &store.Insert{Run: store.Run{Row: row, StartedBy: s.StartedBy, Labels: s.Labels, Input: s.Input}, Delay: s.Delay, Timeout: s.Timeout}
}

// CheckUID refuses a uid that could not be started again.
func CheckUID(uid string) error {
	if suffix := len((&store.Row{}).EarlierUID()); len(uid)+suffix > durabletype.MaxName {
		return durabletype.ErrInvalid.Withf("a uid that is to be started again has at most %d bytes", durabletype.MaxName-suffix)
	}
	return nil
}

// Replace creates a run in place of a locked one that has ended, or of none. Its inbox has the messages that the ended one left
// to start the next, and then any that are given.
func Replace(t *transition.Txn, ended *transition.Run, run *store.Insert, messages ...store.Message) (transition.Stage, error) {
	return withLeftOver(t, ended, func(t *transition.Txn, left *backlog) (transition.Stage, error) {
		if added := (store.History{Messages: messages}); left.count+len(messages) > durabletype.MaxRecords || left.bytes+added.InboxBytes() > durabletype.MaxHistoryBytes {
			return nil, errInboxFull
		}
		return replace(t, ended, run, left, messages), nil
	})
}

func replace(t *transition.Txn, ended *transition.Run, run *store.Insert, left *backlog, added []store.Message) transition.Stage {
	var moves []store.Move
	if ended != nil {
		ended.UID, ended.MayRestart = ended.EarlierUID(), false
		t.Touch(ended)
		t.Notify(store.Notice{Kind: store.RunEnded, ID: ended.ID}) // Its callers wait to learn whether their requests are passed on.
		t.Batch.Renames = append(t.Batch.Renames, store.Ref{ID: ended.ID, UID: ended.UID})
		run.Lineage, run.Previous = cmp.Or(ended.Lineage, ended.ID), ended.UID
		run.LastResult = ended.LastResult
		run.Follow(&ended.Row)
		moves, ended.Unread = left.passTo(&run.Row, &ended.Row), nil
	}
	passed := run.Inbox
	for i := range added {
		run.NoteMessage(&added[i])
		run.Inbox, run.InboxBytes = run.Inbox+1, run.InboxBytes+added[i].Size()
	}
	run.StartedWith = left.count + len(added)
	t.Insert(run)
	return func(t *transition.Txn) (transition.Stage, error) {
		if !run.Created {
			return nil, transition.ErrBusy // Another call has just created the uid's first run.
		}
		t.Batch.Moves = append(t.Batch.Moves, moves...)
		for i, message := range added {
			message.Seq, message.At = passed+1+i, run.CreatedAt
			t.Batch.Deliveries = append(t.Batch.Deliveries, run.Delivery(message))
		}
		return nil, nil
	}
}

// withLeftOver goes on with the unread messages that are to start an ended run's successor, if there is such a run.
func withLeftOver(t *transition.Txn, ended *transition.Run, next func(*transition.Txn, *backlog) (transition.Stage, error)) (transition.Stage, error) {
	if ended == nil {
		return next(t, &backlog{})
	}
	if ended.Superseded() {
		return nil, durabletype.ErrInvalid.Withf("%q is an earlier run of the uid %q, and only that can be started again", ended.UID, ended.OwnUID())
	}
	history, shelf, generation, unread := &store.History{Run: ended.ID}, ended.WholeShelf(), ended.Generation, ended.Unread
	if shelf.Limit = 1; ended.HasShelf() {
		t.Batch.SignalPages = append(t.Batch.SignalPages, &shelf)
	}
	if leavesMessages(ended) {
		t.Batch.Histories = append(t.Batch.Histories, history)
	}
	return func(t *transition.Txn) (transition.Stage, error) {
		// Another transition of this transaction may have got there first, and one that ended the run may have records on their way.
		if ended.Superseded() || ended.Generation != generation || ended.Unread != unread || !ended.Was.Ended() {
			return nil, transition.ErrBusy
		}
		// An answer stands, even if a retry has offered the request again.
		taken, answered := map[int]bool{}, journal.Answers(history.Records)
		for _, record := range history.Records {
			taken[record.Message] = record.Phase != store.PhaseVoid
		}
		own := slices.DeleteFunc(slices.Clone(history.Messages), func(m store.Message) bool {
			return m.Start == "" || taken[m.Seq] || answered[m.Token] != "" || !leavesMessages(ended)
		})
		return next(t, backlogOf(&ended.Row, history, own, shelf.Messages))
	}, nil
}

// leavesMessages reports whether the next run gets an ended one's unread messages. One that read none of them starts
// no other, but they are dropped only if its function or a caller chose to end it.
func leavesMessages(ended *transition.Run) bool {
	cutShort := ended.Status == durabletype.Failed || ended.Cancel != nil && (ended.Cancel.Expired || ended.Cancel.Skipped)
	return ended.MayRestart || cutShort && ended.StartedWith > 0
}

// StartNext is the transition that starts an ended run's successor, if it has left a message that calls for one.
func StartNext(id store.ID) transition.Stage {
	return transition.WithRun(store.Ref{ID: id}, func(t *transition.Txn, ended *transition.Run) (transition.Stage, error) {
		if !ended.MayRestart || !ended.Status.Ended() {
			return nil, nil
		}
		return withLeftOver(t, ended, func(t *transition.Txn, left *backlog) (transition.Stage, error) {
			// A run that has read none of the messages that it began with, and has had no other, would be followed by the like for ever.
			if left.first() == nil || left.untouched(&ended.Row) {
				EmptyShelf(t, ended)
				ended.MayRestart = false
				t.Touch(ended)
				t.Notify(store.Notice{Kind: store.RunEnded, ID: ended.ID})
				return nil, nil
			}
			var first starter
			if err := payload.Unmarshal(left.first().Start, &first); err != nil {
				return nil, err
			}
			return replace(t, ended, first.run(ended.UID), left, nil), nil
		})
	})
}
