package messages

import (
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// To move a long backlog into each new run of a uid would cost its square. So it goes on the uid's shelf, where it keeps its Seqs,
// and each run takes from there what it comes to need. Only a run that MayRestart has a shelf, so it can't be deleted before
// its chore has passed the shelf on or emptied it.

// backlog is the unread messages that an ended run leaves to the next.
type backlog struct {
	// own are those in the run's inbox, and shelved has the first of those on the shelf, if any are.
	own, shelved []store.Message
	// count, bytes and spans are of them all.
	count, bytes int
	spans        map[string]store.Span
}

// backlogOf works out a backlog from all of an ended run's inbox, and the part of it that is to be passed on.
func backlogOf(ended *store.Row, inbox *store.History, own, shelved []store.Message) *backlog {
	b := &backlog{own: own, shelved: shelved, count: len(own), bytes: (&store.History{Messages: own}).InboxBytes(), spans: map[string]store.Span{}}
	if len(shelved) > 0 {
		b.count += ended.Inbox - ended.InboxSpent - len(inbox.Messages)
		b.bytes += ended.InboxBytes - inbox.InboxBytes()
		// A topic's messages come off the shelf in order, so those that are left follow the last that came off.
		lastOff, through := map[string]int{}, ended.Unread.ShelvedThrough
		for _, message := range inbox.Messages {
			if message.Seq <= through {
				lastOff[message.Topic] = message.Seq
			}
		}
		for topic, span := range ended.Unread.Spans {
			if span = (store.Span{First: max(span.First, lastOff[topic]+1), Last: min(span.Last, through)}); span.First <= span.Last {
				b.spans[topic] = span
			}
		}
	}
	for _, message := range own {
		b.spans[message.Topic] = b.spans[message.Topic].With(message.Seq)
	}
	return b
}

// first returns the oldest message, or nil.
func (b *backlog) first() *store.Message {
	switch {
	case len(b.shelved) > 0 && (len(b.own) == 0 || b.shelved[0].Seq < b.own[0].Seq):
		return &b.shelved[0]
	case len(b.own) > 0:
		return &b.own[0]
	}
	return nil
}

// untouched reports whether it is just what the ended run began with.
func (b *backlog) untouched(ended *store.Row) bool {
	return b.count == ended.StartedWith && (ended.HasShelf() || b.own[len(b.own)-1].Seq == ended.StartedWith)
}

// passTo gives it to a run that is about to be created, and returns the moves that must follow that.
func (b *backlog) passTo(run, ended *store.Row) (moves []store.Move) {
	for i := range b.own {
		run.NoteMessage(&b.own[i])
	}
	run.Inbox, run.InboxBytes = len(b.own), b.bytes
	if len(b.shelved) == 0 && !journal.WorthDeferring(b.count, b.bytes, b.spans) {
		for i, message := range b.own {
			moves = append(moves, store.Move{From: ended.ID, Seq: message.Seq, To: run.ID, NewSeq: 1 + i})
		}
		return moves
	}
	run.Inbox, run.InboxSpent = ended.Inbox, ended.Inbox-b.count
	run.MayRestart, run.HasCallers = true, ended.HasCallers
	run.Unread = &store.Unread{Through: ended.Inbox, ShelvedThrough: ended.Inbox, Spans: b.spans, Bytes: b.bytes, Count: b.count}
	for _, message := range b.own {
		moves = append(moves, store.Move{From: ended.ID, Seq: message.Seq, To: run.Shelf(), NewSeq: message.Seq})
	}
	return moves
}

// EmptyShelf moves all that a locked run has on its uid's shelf into its own inbox.
func EmptyShelf(t *transition.Txn, r *transition.Run) {
	if r.HasShelf() {
		t.Batch.Unshelvings = append(t.Batch.Unshelvings, store.Unshelving{To: r.ID, SignalPage: r.WholeShelf()})
		r.Unread = nil
		t.Touch(r)
	}
}

// holderRef names the run that has a message, or will take it from the shelf.
func holderRef(uid string, holder store.ID) store.Ref {
	if store.IsShelf(holder) {
		return store.Ref{UID: uid}
	}
	return store.Ref{ID: holder}
}
