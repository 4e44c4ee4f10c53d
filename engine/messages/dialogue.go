package messages

import (
	"context"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// Dialogues keeps the row that was read with an answer, for as long as its run lingers. If another call of that run
// follows by then, it can be stored without reading the row again.
type Dialogues struct {
	Linger time.Duration
	rows   sync.Map
}

func (d *Dialogues) keep(row store.Row) {
	if d.Linger > 0 && row.Status == durabletype.Running {
		d.rows.Store(row.UID, &row)
		time.AfterFunc(d.Linger, func() { d.rows.CompareAndDelete(row.UID, &row) })
	}
}

// take returns nil if no row is kept.
func (d *Dialogues) take(uid string) *store.Row {
	kept, _ := d.rows.LoadAndDelete(uid)
	row, _ := kept.(*store.Row)
	return row
}

// sendUnlocked reports whether it has stored the update in one round trip. If not, Send will do so, or say why it can't.
func (s *Sending) sendUnlocked(ctx context.Context, r *transition.Runner, was *store.Row) (bool, error) {
	if s.Start != nil && s.Start.Workflow != was.Workflow || !s.Before.IsZero() {
		return false, nil
	}
	var handover *store.Handover
	err := r.Write(ctx, nil, s.Size(), func(t *transition.Txn) (transition.Stage, error) {
		if handover = nil; s.admit(t, was, false) == nil {
			handover = t.DeliverUnchanged(was, s.message)
		}
		return nil, nil
	})
	return err == nil && handover != nil && handover.Done, err
}
