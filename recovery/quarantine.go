package recovery

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

const (
	// MaxCrashes is how many workers may die under a run, with no progress between, before it is quarantined.
	MaxCrashes = 5
	// Probation is how long a run must go without losing another worker for that alone to count as progress.
	Probation = time.Hour
	// suspectCrashes is the count of lost workers from which a run is executed apart from other suspects,
	// so that only the guilty one reaches MaxCrashes.
	suspectCrashes = 3
)

// Quarantine is one worker's [engine.Quarantine]. The zero value is ready to use.
type Quarantine struct {
	// hasSuspect is set while the worker executes a run that may be killing workers.
	hasSuspect atomic.Bool
}

// Enter lets in one suspect at a time, and any other run.
func (q *Quarantine) Enter(run *store.Row) (leave func(), ok bool) {
	if run.Crashes < suspectCrashes {
		return func() {}, true
	}
	if !q.hasSuspect.CompareAndSwap(false, true) {
		return nil, false
	}
	return sync.OnceFunc(func() { q.hasSuspect.Store(false) }), true
}

// Recover queues a run again, or quarantines it.
func (*Quarantine) Recover(t *transition.Txn, r *transition.Run) { recoverRun(t, r) }

func recoverRun(t *transition.Txn, r *transition.Run) {
	if r.NoteCrash(); r.Crashes < MaxCrashes {
		t.Requeue(r)
		return
	}
	t.Stall(r, store.Stall{Quarantined: true}, durabletype.ErrQuarantined.Withf(
		"this run lost its worker, or its transaction's connection, %d times in a row; retry it once the cause is fixed", r.Crashes), "")
}
