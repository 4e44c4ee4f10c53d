package effects

import (
	"cmp"
	"context"
	"errors"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/exec/intercepted"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
	"github.com/datalayer/datalayer-durable/engine/intercept"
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
		Change: unlessStubbed(m.deliver(func(hash string) any { return hash }), nil, nil), Intercept: m.intercept,
	}, nil)
}

func (m *Message) name(verb, preposition string) (string, error) {
	sent := names.Replayed(m.Signal.Name)
	name, err := m.Call.name(verb + " " + sent + " " + preposition)
	return name, cmp.Or(durabletype.CheckName("the name of the signal or update", sent), err)
}

// content returns the value as JSON, for a record that may be of another.
func (m *Message) content() string {
	text, _ := payload.Coder{}.Encode(m.Signal.Value)
	return string(text)
}

func (m *Message) intercept(b *exec.Branch, write intercepted.Write) intercepted.Write {
	m.Signal.UID, m.Signal.By = m.UID, cmp.Or(m.By, b.Identity().UID)
	return intercepted.Inside(b, write, func(ctx context.Context, chains *intercept.Chains, work intercept.Next) error {
		return m.Signal.Intercept(ctx, chains, m.OrStart, func(ctx context.Context, start *store.Start) error {
			m.OrStart = start
			return work(ctx)
		})
	})
}

// deliver is the effect that stores the message, and leaves in its record a digest, which is made from the hash of the value.
func (m *Message) deliver(digest func(hash string) any) Effect {
	return func(c Claim, record *store.Record) (bool, error) {
		sending, err := m.prepare(c)
		if errors.Is(err, durabletype.ErrUnavailable) || c.Context.Err() != nil {
			return false, &host.Ending{Release: true} // A troubled store is no failure of the run's.
		} else if err != nil {
			return false, err
		}
		stored, err := c.Runner.Coder.Encode(digest(ops.HashContent(sending.JSON())))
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
		m.Signal.Start = run
	}
	return messages.Prepare(c.Context, c.Runner, nil, m.Signal)
}
