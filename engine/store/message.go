package store

import (
	"strings"
	"time"

	"github.com/google/uuid"
)

// Message is a signal, a child's ending, or the answer to a call. Messages never change: the journal says which were taken.
type Message struct {
	Seq   int    `json:"seq"`
	Topic string `json:"topic"`
	Outcome
	By string `json:"by,omitzero"`
	// Key is unique within the run. Token tells a repeated write from a second message with that key.
	Key   string    `json:"key"`
	Token ID        `json:"token,omitzero"`
	At    time.Time `json:"at"`
	// Carried has the values that its sender passed on.
	Carried Payload `json:"carried,omitzero"`
	// Start describes the run that it starts if its own ends without reading it.
	Start Payload `json:"-"`
}

// Size is in bytes.
func (m *Message) Size() int { return m.Outcome.Size() + len(m.Carried) + len(m.Start) }

const (
	// SignalPrefix starts the topic of every signal.
	SignalPrefix = "signal:"
	// UpdatePrefix starts the topic of every update, which is a signal that is to be answered.
	UpdatePrefix = "update:"
	// ChildPrefix starts the topic of every child's ending.
	ChildPrefix = "child:"
	// RetryPrefix starts the topic that a step waits on between attempts. No message has it.
	RetryPrefix = "retry:"
	// OnceKeyPrefix starts the keys that must be remembered for as long as their run.
	OnceKeyPrefix = "once:"
)

// overflowed stands beside a failure that is the parent's own.
const overflowed Payload = `"overflowed"`

// Overflow is the outcome that a parent gets in place of its child's, if it has no room for that.
func Overflow(cause Payload) Outcome { return Outcome{Value: overflowed, Failure: cause} }

// Overflowed reports whether the message's outcome is an [Overflow].
func (m *Message) Overflowed() bool { return m.Failure != "" && m.Value == overflowed }

// Signal is a signal as a timeline shows it.
type Signal struct {
	Message
	// Taken is set if a wait has taken it.
	Taken bool
}

// IsSent reports whether a topic is a signal's or an update's.
func IsSent(topic string) bool {
	return strings.HasPrefix(topic, SignalPrefix) || strings.HasPrefix(topic, UpdatePrefix)
}

// SplitTopic returns what kind of thing a topic is of, such as "signal", and its name.
func SplitTopic(topic string) (kind, name string) {
	kind, name, _ = strings.Cut(topic, ":")
	return kind, name
}

// SentName returns the name in a signal's or an update's topic, and any other text as it is.
func SentName(topic string) string {
	if _, name := SplitTopic(topic); IsSent(topic) {
		return name
	}
	return topic
}

// SignalTopic is the topic of the signals of a name.
func SignalTopic(name string) string { return SignalPrefix + name }

// ChildTopic is the topic of a child's ending.
func ChildTopic(id ID) string { return ChildPrefix + id.String() }

// ChildOf undoes ChildTopic.
func ChildOf(topic string) ID { return uuid.MustParse(strings.TrimPrefix(topic, ChildPrefix)) }
