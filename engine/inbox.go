package engine

import (
	"strings"
	"time"
)

// Message is a signal, or a child's ending. Messages never change: the journal says which were taken.
type Message struct {
	Seq   int    `json:"seq"`
	Topic string `json:"topic"`
	Outcome
	By string `json:"by,omitzero"`
	// Key is unique within the run. Token tells a repeated write from a second message with that key.
	Key   string    `json:"key"`
	Token ID        `json:"token,omitzero"`
	At    time.Time `json:"at"`
}

const (
	// SignalPrefix starts the topic of every signal.
	SignalPrefix = "signal:"
	childPrefix  = "child:"
	// OnceKeyPrefix starts the keys that must be remembered for as long as their run.
	OnceKeyPrefix = "once:"
)

func signalTopic(name string) string { return SignalPrefix + name }

func childTopic(id ID) string { return childPrefix + id.String() }

// inbox holds the messages that an execution has read and may still need.
type inbox struct {
	bySeq map[int]*letter
	// byTopic holds signals oldest first, and only the latest ending of a child, which may be retried.
	byTopic map[string][]*letter
	lastSeq int
	// bytes measures every message read in this round.
	bytes int
}

type letter struct {
	Message
	taken bool
}

func (l *letter) isSignal() bool { return strings.HasPrefix(l.Topic, SignalPrefix) }

func (in *inbox) add(message Message) {
	if message.Seq <= in.lastSeq {
		return
	}
	if in.bySeq == nil {
		in.bySeq, in.byTopic = map[int]*letter{}, map[string][]*letter{}
	}
	in.lastSeq = message.Seq
	in.bytes += message.size()
	l := &letter{Message: message}
	in.bySeq[l.Seq] = l
	if l.isSignal() {
		in.byTopic[l.Topic] = append(in.byTopic[l.Topic], l)
	} else {
		in.byTopic[l.Topic] = []*letter{l}
	}
}

// take marks a signal as consumed. A child's ending can be read any number of times.
func (in *inbox) take(seq int) {
	if l := in.bySeq[seq]; l != nil && l.isSignal() {
		l.taken = true
	}
}

// hand returns a message to the wait that took it, and lets a signal go.
func (in *inbox) hand(seq int) *letter {
	l := in.bySeq[seq]
	if l != nil && l.isSignal() {
		delete(in.bySeq, seq)
		in.next(l.Topic)
	}
	return l
}

// next returns the oldest message on a topic that is not taken, or nil.
func (in *inbox) next(topic string) *letter {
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

// unread lists the signals that no wait has taken, and their size.
func (in *inbox) unread() (seqs []int, bytes int) {
	for seq, l := range in.bySeq {
		if l.isSignal() && !l.taken {
			seqs = append(seqs, seq)
			bytes += l.size()
		}
	}
	return seqs, bytes
}
