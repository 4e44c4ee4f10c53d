package store

import (
	"strings"

	"github.com/google/uuid"
)

const (
	// AnswerPrefix starts the topic on which a run gets the [Reply] to an update that it has called.
	AnswerPrefix = "answer:"
	// callKeyPrefix starts the key of such an update, which goes on with the caller's ID and that topic.
	callKeyPrefix = "call:"
)

// Call says where the answer to an update goes.
type Call struct {
	Token ID `json:"token"`
	// Caller and Topic are set if a run made the call. Any other caller reads the answer itself.
	Caller ID     `json:"caller"`
	Topic  string `json:"topic"`
}

// AnswerTopic is the topic of the answer to a call on a uid.
func AnswerTopic(token ID, uid string) string { return AnswerPrefix + token.String() + ":" + uid }

// CalledUID returns the uid in an [AnswerTopic].
func CalledUID(topic string) string { return topic[len(AnswerTopic(ID{}, "")):] }

// Key is the key of the update's message, if a run made the call.
func (c *Call) Key() string { return callKeyPrefix + c.Caller.String() + ":" + c.Topic }

// IsFromRun reports whether the message is an update whose answer a run waits for.
func (m *Message) IsFromRun() bool { return strings.HasPrefix(m.Key, callKeyPrefix) }

// Call returns where the answer goes, for a message that is an update.
func (m *Message) Call() Call {
	call := Call{Token: m.Token}
	if m.IsFromRun() {
		caller, topic, _ := strings.Cut(m.Key[len(callKeyPrefix):], ":")
		call.Caller, call.Topic = uuid.MustParse(caller), topic
	}
	return call
}

// NoteMessage keeps what the run's ending must know of a message that it is given.
func (r *Row) NoteMessage(message *Message) {
	r.HasCallers = r.HasCallers || message.IsFromRun()
	if message.Start != "" {
		r.MayRestart, r.StartedWith = true, 0
	}
}
