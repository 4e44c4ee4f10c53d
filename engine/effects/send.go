package effects

import (
	"cmp"
	"errors"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/exec/intercepted"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/messages"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// Message is a signal or an update that a workflow sends to another run.
type Message struct {
	Call
	Signal messages.Signal
	// OrStart, if set, is the run to start if the uid has no open one.
	OrStart *store.Start
}

// Send delivers a signal.
func Send(b *exec.Branch, m *Message) error {
	name, err := m.name("send", "to")
	if err != nil {
		return err
	}
	return ops.Do(b, &ops.Effect{
		Kind: durabletype.KindStep, Name: name, Content: m.content, IgnoresCancel: m.IgnoresCancel, Edit: m.Edit,
		Change: m.deliver(func() any { return ops.HashContent(m.content()) }), Intercept: m.intercept,
	}, nil)
}

func (m *Message) name(verb, preposition string) (string, error) {
	sent := names.Replayed(m.Signal.Name)
	name, err := m.Call.name(verb + " " + sent + " " + preposition)
	return name, cmp.Or(durabletype.CheckName("the name of the signal or update", sent), err)
}

// content returns the value as JSON.
func (m *Message) content() string {
	text, _ := payload.Coder{}.Encode(m.Signal.Value)
	return string(text)
}

func (m *Message) intercept(b *exec.Branch, write intercepted.Write) intercepted.Write {
	s := &m.Signal
	s.UID, s.By = m.UID, cmp.Or(m.By, b.Identity().UID)
	if m.OrStart != nil {
		m.OrStart = new(*m.OrStart) // Its option may be used again.
		m.OrStart.UID, m.OrStart.By = names.Tidy(s.UID), cmp.Or(m.OrStart.By, s.By)
	}
	seen := durabletype.SendCall{UID: names.Tidy(s.UID), Name: names.Tidy(s.Name), By: s.By, Update: s.Update, Value: s.Value}
	return intercepted.Send(b, seen, &s.Carried, m.OrStart, write)
}

// deliver is the effect that stores the message, and leaves a digest in its record.
func (m *Message) deliver(digest func() any) Effect {
	return func(c Claim, record *store.Record) (bool, error) {
		sending, err := m.prepare(c)
		if errors.Is(err, durabletype.ErrUnavailable) || c.Context.Err() != nil {
			return false, &host.Ending{Release: true} // A troubled store is no failure of the run's.
		} else if err != nil {
			return false, err
		}
		stored, err := c.Runner.Coder.Encode(digest())
		if err != nil {
			return false, err
		}
		deliver := together(sending.Size(), func(t *transition.Txn, own *transition.Run, outcome *store.Outcome) (transition.Stage, error) {
			// A fork would keep the record of the send, and lack the message.
			if sending.UID == own.UID {
				return nil, durabletype.ErrInvalid.Withf("%q is this run, which can't signal or call itself; its branches pass values through futures", own.UID)
			}
			outcome.Value = stored
			return sending.Deliver(t)
		})
		for {
			interrupted, err := deliver(c, record)
			if again, err := sending.Mend(err); !again {
				return interrupted, err
			}
		}
	}
}

func (m *Message) prepare(c Claim) (*messages.Sending, error) {
	if m.OrStart != nil {
		run, err := c.PrepareStart(*m.OrStart)
		if err != nil {
			return nil, err
		}
		m.Signal.Start = &run
	}
	return messages.Prepare(c.Context, c.Runner, nil, m.Signal)
}
