package engine

import (
	"slices"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// noteBusy tells the execution whether the claim will linger. A caller whose update comes while the run is claimed,
// or is there at its first claim, is likely to have more.
func (c *claim) noteBusy(update *host.Update) {
	afterParking := update.Row.Epoch > 1 && c.seen.Load() == nil
	if !afterParking && slices.ContainsFunc(update.History.Messages, func(m store.Message) bool { return strings.HasPrefix(m.Topic, store.UpdatePrefix) }) {
		c.busy.Store(true)
	}
	if c.busy.Load() {
		update.Linger = c.worker.options.Linger
	}
}

// linger keeps a busy run claimed for a moment, while its worker has slots to spare. If a signal or an update
// comes that it waits for, it is spared a parking, a job and a claim. Otherwise linger returns nil, and the run is to park.
func (c *claim) linger(wait *host.Wait) *host.Update {
	w, seen := c.worker, c.seen.Load()
	end := c.claimed.Now.Add(time.Since(c.began) + w.options.Linger)
	if !c.busy.Load() || w.options.Linger == 0 || !slices.ContainsFunc(wait.Topics, store.IsSent) || !wait.WakeAt.IsZero() && wait.WakeAt.Before(end) {
		return nil
	}
	spare := w.spareSlot(&seen.Row, w.engine.LastFleet(), NeverWait)
	if drop(spare); spare == nil {
		return nil
	}
	select {
	case <-c.changed:
		return c.readAwaited(wait, seen)
	case <-time.After(w.options.Linger):
	case <-w.claiming.Done():
	}
	return nil
}

// readAwaited returns new messages that end a wait, if there are some and nothing else has changed. It takes no lock,
// and so leaves the execution's clock as it was: only under the lock is a time known before which no message can still turn up.
func (c *claim) readAwaited(wait *host.Wait, seen *host.Update) *host.Update {
	history, lookup := &store.History{}, &store.Lookup{}
	err := c.worker.engine.ReadThrough(c.ctx, nil, func(b *store.Batch) {
		*history, *lookup = store.History{Run: c.id, AfterRecord: store.Skip, AfterMessage: wait.LastMessage}, store.Lookup{Ref: store.Ref{ID: c.id}}
		b.Histories, b.Lookups = append(b.Histories, history), append(b.Lookups, lookup)
	})
	if err != nil || lookup.Run == nil {
		return nil
	}
	row, messages := &lookup.Run.Row, history.Messages
	endsWait := slices.ContainsFunc(messages, func(m store.Message) bool {
		return store.IsSent(m.Topic) && slices.Contains(wait.Topics, m.Topic) && (wait.WakeAt.IsZero() || m.At.Before(wait.WakeAt))
	})
	if !endsWait || row.Inbox != messages[len(messages)-1].Seq || row.Epoch != seen.Row.Epoch || row.CancelledOrPaused() {
		return nil
	}
	c.latest.Store(row)
	return &host.Update{Row: *row, Now: seen.Now, History: *history}
}
