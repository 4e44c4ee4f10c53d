package journal

import (
	"strings"

	"github.com/datalayer/datalayer-durable/engine/store"
)

// Inbox holds the messages that an execution has read and may still need.
type Inbox struct {
	BySeq map[int]*Entry
	// byTopic holds signals oldest first, and only the latest ending of a child or answer to a call, since a retry may bring another.
	byTopic map[string][]*Entry
	LastSeq int
	// Bytes measures every message read in this round.
	Bytes int
	// Unanswered holds, by token, the updates that the code has been given and has yet to answer.
	Unanswered map[store.ID]*OpenCall
	// read has the Seq of every message read in this round.
	read []int

	// unfetched has, by topic, the signals up to deferredThrough that have yet to be read.
	unfetched                map[string]*unfetched
	deferredThrough, maxPage int
	fetch                    func(*store.SignalPage)
}

// OpenCall is an update in [Inbox.Unanswered].
type OpenCall struct {
	store.Call
	// Answering is set while its answer is on its way to the store.
	Answering bool
}

// Entry is a message in an [Inbox].
type Entry struct {
	store.Message
	taken bool
}

// IsSignal reports whether the message is a signal or an update, and not a child's ending or an answer.
func (e *Entry) IsSignal() bool { return store.IsSent(e.Topic) }

// Add takes in a message, unless it has been read before. Messages must come in order of Seq.
func (in *Inbox) Add(message store.Message) {
	if message.Seq <= in.LastSeq {
		return
	}
	in.LastSeq = message.Seq
	switch entry, rest := in.index(message), in.unfetched[message.Topic]; {
	case rest != nil:
		rest.later = append(rest.later, entry)
	case entry.IsSignal():
		put(&in.byTopic, entry.Topic, append(in.byTopic[entry.Topic], entry))
	default:
		put(&in.byTopic, entry.Topic, []*Entry{entry})
	}
}

func (in *Inbox) index(message store.Message) *Entry {
	entry := &Entry{Message: message}
	put(&in.BySeq, entry.Seq, entry)
	in.Bytes, in.read = in.Bytes+message.Size(), append(in.read, entry.Seq)
	return entry
}

// Apply marks the signal that a record took, or gave back. A child's ending can be read any number of times.
func (in *Inbox) Apply(record *store.Record) {
	in.fetchTaken(record)
	if entry := in.BySeq[record.Message]; entry != nil && entry.IsSignal() {
		entry.taken = record.Phase != store.PhaseVoid
	}
}

// Consume returns the message that a wait took. If it is a signal, the inbox then forgets it.
func (in *Inbox) Consume(seq int) *Entry {
	entry := in.BySeq[seq]
	if entry != nil && entry.IsSignal() {
		delete(in.BySeq, seq)
		in.dropTaken(entry.Topic)
		if strings.HasPrefix(entry.Topic, store.UpdatePrefix) {
			put(&in.Unanswered, entry.Token, &OpenCall{Call: entry.Call()})
		}
	}
	return entry
}

// Next returns the oldest message on a topic that is not taken, or nil.
func (in *Inbox) Next(topic string) *Entry {
	for {
		if next := in.dropTaken(topic); next != nil || !in.fetchPage(topic) {
			return next
		}
	}
}

// dropTaken forgets the taken signals at the front of a topic, and returns what follows them, if that has been read.
func (in *Inbox) dropTaken(topic string) *Entry {
	for queue := in.byTopic[topic]; len(queue) > 0; {
		if !queue[0].taken {
			return queue[0]
		}
		queue[0] = nil
		queue = queue[1:]
		in.byTopic[topic] = queue
	}
	return nil
}

// ReadUpTo returns a Seq up to which every message on some topics is taken.
func (in *Inbox) ReadUpTo(topics []string) int {
	upTo := in.LastSeq
	for _, topic := range topics {
		if next := in.Next(topic); next != nil {
			upTo = min(upTo, next.Seq-1)
		}
	}
	return upTo
}

// MayLackAnswer lists the taken updates that are not known to be answered.
// A replay may cut a branch before it has come to the receive that took one.
func (in *Inbox) MayLackAnswer() (calls []store.Call) {
	for _, open := range in.Unanswered {
		calls = append(calls, open.Call)
	}
	for _, entry := range in.BySeq {
		if entry.taken && strings.HasPrefix(entry.Topic, store.UpdatePrefix) {
			calls = append(calls, entry.Call())
		}
	}
	return calls
}
