package temporal

import (
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal/internal/lines"
	"github.com/datalayer/datalayer-durable/catalog/runner/walker"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

func (e *Engine) lines() lines.Lines {
	return lines.Lines{Client: e.client, TaskTimeout: e.workflowTaskTimeout()}
}

// Hold implements walker.Host.
func (h *host) Hold(turn catalog.Turn, section func() error) error {
	cancelled := func() bool { return h.interrupts(walker.Mode{}) }
	h.Snapshot.Status, h.Snapshot.WaitingOn = durabletype.Waiting, []durabletype.Condition{{Kind: durabletype.OnLock, Name: turn.Key}}
	first := h.member.Await(turn.Key, turn.Until, cancelled)
	h.Snapshot.Status, h.Snapshot.WaitingOn = durabletype.Running, nil
	err := walker.ErrLate
	if cancelled() {
		err = h.Mailbox.Reader.cancellation()
	} else if first {
		if err = section(); err != nil {
			return err // The run continues as new, and keeps its place.
		}
	}
	h.leave(turn.Key)
	return err
}

func (h *host) leave(key string) {
	if h.member.Leave(key); key == h.State.Run.Line() {
		delete(h.State.Run.Labels, catalog.LineLabel)
	}
}
