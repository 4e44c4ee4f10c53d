package journal

import (
	"strings"

	"github.com/datalayer/datalayer-durable/engine/store"
)

// Inbox holds the messages that an execution has read and may still need.
type Inbox struct {
	BySeq map[int]*Entry
	// byTopic holds signals oldest first, and only the latest ending of a child, which may be retried.
	byTopic map[string][]*Entry
	LastSeq int
	// Bytes measures every message read in this round.
	Bytes int
}

type Entry struct {
	store.Message
	taken bool
}

func (l *Entry) IsSignal() bool { return strings.HasPrefix(l.Topic, store.SignalPrefix) }

func (in *Inbox) Add(message store.Message) {
	if message.Seq <= in.LastSeq {
		return
	}
	if in.BySeq == nil {
		in.BySeq, in.byTopic = map[int]*Entry{}, map[string][]*Entry{}
	}
	in.LastSeq = message.Seq
	in.Bytes += message.Size()
	l := &Entry{Message: message}
	in.BySeq[l.Seq] = l
	if l.IsSignal() {
		in.byTopic[l.Topic] = append(in.byTopic[l.Topic], l)
	} else {
		in.byTopic[l.Topic] = []*Entry{l}
	}
}

// Take marks a signal as consumed. A child's ending can be read any number of times.
func (in *Inbox) Take(seq int) {
	if l := in.BySeq[seq]; l != nil && l.IsSignal() {
		l.taken = true
	}
}

// Release returns a message to the wait that took it, and lets a signal go.
func (in *Inbox) Release(seq int) *Entry {
	l := in.BySeq[seq]
	if l != nil && l.IsSignal() {
		delete(in.BySeq, seq)
		in.Next(l.Topic)
	}
	return l
}

// Next returns the oldest message on a topic that is not taken, or nil.
func (in *Inbox) Next(topic string) *Entry {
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

// Unread lists the signals that no wait has taken, and their size.
func (in *Inbox) Unread() (seqs []int, bytes int) {
	for seq, l := range in.BySeq {
		if l.IsSignal() && !l.taken {
			seqs = append(seqs, seq)
			bytes += l.Size()
		}
	}
	return seqs, bytes
}
