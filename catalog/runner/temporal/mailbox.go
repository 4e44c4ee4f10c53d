package temporal

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

const (
	// messageSignal is the Temporal signal that carries every message.
	messageSignal = "datalayer.message"
	// maxKeys is how many of a run's latest signals are recognised when they are sent again.
	maxKeys = 2000
	// envelopeBytes is what a signal counts for beside its payload.
	envelopeBytes = 512
)

// message is a signal, or a cancel if Cancel is set.
type message struct {
	// ID is how the sender finds its message in the history. Key is the same for every repeat of a signal.
	ID  string `json:"id"`
	Key string `json:"key,omitempty"`

	Name    string          `json:"name,omitempty"`
	Payload json.RawMessage `json:"payload,omitempty"`
	By      string          `json:"by,omitempty"`
	At      time.Time       `json:"at,omitzero"`
	Once    bool            `json:"once,omitempty"`
	Before  time.Time       `json:"before,omitzero"`

	Cancel *wire.Cancellation `json:"cancel,omitempty"`
}

func (m message) size() int { return len(m.Payload) + envelopeBytes }

// readerState is the part of a mailbox that the run itself changes.
type readerState struct {
	Cancel  *wire.Cancellation `json:"cancel,omitempty"`
	Settled bool               `json:"settled,omitempty"`
	// Clock is the latest time that the run has waited until.
	Clock time.Time `json:"clock,omitzero"`
	// Read is the size of all the signals that the run has taken.
	Read int `json:"read,omitempty"`
}

// mailbox decides which messages count. The run keeps one, and whoever reads its history rebuilds it.
//
// They agree because the run admits its messages before anything else whenever it wakes, and records its readerState before
// it sleeps. A message that arrives while it is awake is put by Temporal after what the run then records.
type mailbox struct {
	Reader readerState `json:"gate,omitzero"`
	Unread []message   `json:"unread,omitempty"`
	// Accepted is the size of all the signals admitted.
	Accepted int      `json:"accepted,omitempty"`
	Keys     []string `json:"keys,omitempty"`
	// Spent names the Once signals that have come.
	Spent []string `json:"spent,omitempty"`
}

// check says whether a message would be refused, and if not, whether it would add anything.
func (b *mailbox) check(m message, ended bool) (isNew bool, refusal error) {
	closed := durabletype.SignalCheck{
		Name: m.Name, Once: m.Once, AlreadySent: slices.Contains(b.Spent, m.Name),
		Before: m.Before, Now: slices.MaxFunc([]time.Time{m.At, b.Reader.Clock}, time.Time.Compare),
		RunEnding: b.Reader.Cancel != nil || b.Reader.Settled, RunEnded: ended,
	}.Refusal()
	switch {
	case m.Cancel == nil && slices.Contains(b.Keys, m.Key):
		return false, nil
	case m.Cancel != nil && ended:
		return false, durabletype.ErrEnded
	case m.Cancel != nil && b.Reader.Settled:
		return false, durabletype.ErrEnded.Withf("the run is past the point where it can be cancelled")
	case m.Cancel != nil:
		return b.Reader.Cancel == nil, nil
	case closed != nil:
		return false, closed
	case b.Accepted-b.Reader.Read+m.size() > MaxUnread:
		return false, durabletype.ErrTooLarge.Withf("on Temporal a run holds at most %d bytes of signals that it has not acted on", MaxUnread)
	}
	return true, nil
}

// admit takes a message in, or returns why not.
func (b *mailbox) admit(m message) error {
	isNew, refusal := b.check(m, false)
	switch {
	case !isNew:
		return refusal
	case m.Cancel != nil:
		b.Reader.Cancel = m.Cancel
		return nil
	case m.Once:
		b.Spent = append(b.Spent, m.Name)
	}
	b.Unread, b.Accepted = append(b.Unread, m), b.Accepted+m.size()
	b.Keys = append(b.Keys[max(0, len(b.Keys)+1-maxKeys):], m.Key)
	return nil
}

// find returns the place of the oldest unread signal with one of the names, or -1.
func (b *mailbox) find(names []string) int {
	return slices.IndexFunc(b.Unread, func(m message) bool { return slices.Contains(names, m.Name) })
}

func (b *mailbox) take(at int) message {
	m := b.Unread[at]
	b.Unread, b.Reader.Read = slices.Delete(b.Unread, at, at+1), b.Reader.Read+m.size()
	return m
}

// cancellation is the failure that an accepted cancel ends the run with.
func (g readerState) cancellation() *durabletype.Error {
	failure := *durabletype.ErrCancelled
	if g.Cancel != nil {
		failure.Message = cmp.Or(g.Cancel.Reason, failure.Message)
	}
	return &failure
}
