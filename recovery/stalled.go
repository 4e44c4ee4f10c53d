package recovery

import (
	"context"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// offerStalled queues, for this worker, the stalled runs that its build has yet to try. Most passes read only
// those that have stalled since the last. Some read them all, to find any whose cause an older program has erased.
func (m *Monitor) offerStalled(ctx context.Context) error {
	const passesBetweenFullOnes = 6
	if m.stalledPasses++; m.stalledPasses%passesBetweenFullOnes == 0 {
		m.stalledSince = time.Time{}
	}
	live, err := m.runner.ReadFleet(ctx)
	if err != nil {
		return err
	}
	id := m.Worker.Executor().ID
	at := slices.IndexFunc(live.Executors, func(x durabletype.Executor) bool { return x.ID == id })
	if at < 0 || live.Executors[at].Silent {
		return nil
	}
	self, missed := &live.Executors[at], 0
	for after := (store.Row{UpdatedAt: m.stalledSince}); ; {
		page, busy, err := m.offerPage(ctx, self, &after)
		if err != nil {
			return err
		}
		if missed += busy; len(page) < transition.BatchSize {
			break
		}
		after = page[len(page)-1]
	}
	if missed == 0 {
		// A stall is dated before it commits, though by less than this.
		m.stalledSince = self.LastSeen.Add(-m.deadAfter)
	}
	return nil
}

func (m *Monitor) offerPage(ctx context.Context, self *durabletype.Executor, after *store.Row) (page []store.Row, busy int, err error) {
	ctx, cancel := context.WithTimeout(ctx, m.Timeout)
	defer cancel()
	if page, err = m.runner.Store.Stalled(ctx, after.UpdatedAt, after.ID, transition.BatchSize); err != nil {
		return nil, 0, err
	}
	var untried []store.ID
	for _, run := range page {
		if run.MayTry(self) {
			untried = append(untried, run.ID)
		}
	}
	busy, err = m.runner.ChangeAll(ctx, untried, transition.Change{Apply: func(t *transition.Txn, r *transition.Run) {
		if r.Status == store.Stalled && r.MayTry(self) {
			t.Offer(r, self)
		}
	}})
	return page, busy, err
}
