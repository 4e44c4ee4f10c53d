package journal

import (
	"maps"
	"slices"

	"github.com/datalayer/datalayer-durable/engine/store"
)

// This file is how an [Inbox] reads what earlier rounds have left, a page at a time. It answers as if it had read it all.

const (
	// A round reads a backlog whole if it has no more than fewSignals and pageBytes, or more names than a run's row should list.
	fewSignals, maxSpans = 16, 100
	// A topic's pages double from one signal up to these.
	pageSignals, pageBytes = 1024, 1 << 20
)

// unfetched is the part of a topic that is still in the store.
type unfetched struct {
	store.Span
	pageSize int
	// later holds the signals that have come in this round, and so follow the span.
	later []*Entry
}

// Defer has an empty inbox leave some signals in the store until they are needed. fetch fills in a page.
func (in *Inbox) Defer(unread *store.Unread, fetch func(*store.SignalPage)) {
	if unread == nil {
		return
	}
	in.LastSeq, in.deferredThrough, in.fetch = unread.Through, unread.Through, fetch
	in.maxPage = max(1, min(pageSignals, pageBytes/(1+unread.Bytes/max(unread.Count, 1))))
	for topic, span := range unread.Spans {
		put(&in.unfetched, topic, &unfetched{Span: span, pageSize: 1})
	}
}

// fetchPage reads more of a topic, and reports whether there was any to read.
func (in *Inbox) fetchPage(topic string) bool {
	rest := in.unfetched[topic]
	if rest == nil {
		return false
	}
	page := store.SignalPage{Topic: topic, Span: rest.Span, Limit: rest.pageSize}
	in.fetch(&page)
	for _, message := range page.Messages {
		put(&in.byTopic, topic, append(in.byTopic[topic], in.index(message)))
		rest.First = message.Seq + 1
	}
	if rest.pageSize = min(2*rest.pageSize, in.maxPage); len(page.Messages) < page.Limit || rest.First > rest.Last {
		put(&in.byTopic, topic, append(in.byTopic[topic], rest.later...))
		delete(in.unfetched, topic)
	}
	return true
}

// fetchTaken reads the signal that a record names, if that is still in the store.
func (in *Inbox) fetchTaken(record *store.Record) {
	seq := record.Message
	if seq == 0 || seq > in.deferredThrough || in.BySeq[seq] != nil {
		return
	}
	topics := slices.Collect(maps.Keys(in.unfetched))
	// A wait that succeeded has its signal's topic as its value.
	if at := slices.IndexFunc(topics, func(topic string) bool { return store.PlainValue(topic) == record.Outcome }); at >= 0 {
		topics = topics[at : at+1]
	}
	for _, topic := range topics {
		for in.BySeq[seq] == nil && in.unfetched[topic] != nil && in.unfetched[topic].First <= seq {
			in.fetchPage(topic)
		}
	}
}

// Leftover is what a round has done with its messages.
type Leftover struct {
	// Spent has the Seq of each that the next round doesn't get, and SpentBytes is their size.
	Spent      []int
	SpentBytes int
	through    int
	spans      map[string]store.Span
}

// Leftover says what to pass on to the next round: the signals that no wait has taken.
func (in *Inbox) Leftover() Leftover {
	left := Leftover{SpentBytes: in.Bytes, through: in.LastSeq}
	for topic, rest := range in.unfetched {
		put(&left.spans, topic, rest.Span)
	}
	for _, seq := range in.read {
		entry := in.BySeq[seq]
		if entry == nil || !entry.IsSignal() || entry.taken {
			left.Spent = append(left.Spent, seq)
			continue
		}
		put(&left.spans, entry.Topic, left.spans[entry.Topic].With(seq))
		left.SpentBytes -= entry.Size()
	}
	return left
}

// PassOn changes a row to that of the next round.
func (l *Leftover) PassOn(row *store.Row) {
	row.InboxSpent, row.InboxBytes = row.InboxSpent+len(l.Spent), row.InboxBytes-l.SpentBytes
	next := &store.Unread{Through: l.through, Spans: l.spans, Bytes: row.InboxBytes, Count: row.Inbox - row.InboxSpent}
	if row.HasShelf() && len(l.spans) > 0 {
		next.ShelvedThrough = row.Unread.ShelvedThrough
	} else if !WorthDeferring(next.Count, next.Bytes, next.Spans) {
		next = nil
	}
	row.Unread = next
}

// WorthDeferring reports whether a backlog is better read a page at a time than whole.
func WorthDeferring(count, bytes int, spans map[string]store.Span) bool {
	return len(spans) > 0 && len(spans) <= maxSpans && (count > fewSignals || count > 1 && bytes > pageBytes)
}
