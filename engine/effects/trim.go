package effects

import (
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// TrimStream deletes all but the latest items of one of the run's streams.
func TrimStream(b *exec.Branch, name string, keep int) error {
	if err := durabletype.CheckName("the name", name); err != nil {
		return err
	}
	if keep < 0 {
		return durabletype.ErrInvalid.Withf("a stream can't keep %d items", keep)
	}
	trim := together(0, func(t *transition.Txn, r *transition.Run, _ *store.Outcome) (transition.Stage, error) {
		t.Batch.Trims = append(t.Batch.Trims, store.Trim{Run: r.ID, Name: name, Keep: keep})
		return nil, nil
	})
	return ops.Do(b, &ops.Effect{Kind: durabletype.KindMark, Name: "trim:" + name, Anonymous: true, IgnoresCancel: true, Change: trim}, nil)
}
