package exec

import (
	"context"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/async"
)

const (
	// Rough costs in memory of a blocked goroutine and of an indexed message or record.
	branchBytes = 8 << 10
	entryBytes  = 256
)

// Resume executes the run, as of an update, until it has an ending, or returns nil once it has parked.
// A value on changed says that the row is worth reading again. When ctx ends, the run is released.
func (x *Execution) Resume(ctx context.Context, h host.Host, update *host.Update, changed <-chan *store.Outcome) *host.Ending {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.ctx, x.host, x.recheck, x.issuedSeq = ctx, h, make(chan struct{}, 1), 0
	x.begin(update)
	update.History = store.History{}
	if x.root == nil && x.ending == nil {
		x.startRoot()
	}
	for x.ending == nil {
		switch {
		case ctx.Err() != nil:
			x.release()
		case x.active > 0:
			if x.awaitChange(ctx, changed) {
				x.refresh(host.Change{})
			}
		case x.stall != nil:
			x.finish(host.Ending{Stall: x.stall})
		case !x.confirmed && (x.plan == nil || x.returned != nil || x.anyAwaitsReplay()):
			x.judgeReplay()
		case x.park():
			return nil
		}
	}
	return x.ending
}

func (x *Execution) anyAwaitsReplay() bool {
	for b := range x.blocked {
		if b.blocker.awaitsReplay {
			return true
		}
	}
	return false
}

// awaitChange sleeps until something happens, and reports whether the row must be read to learn what.
func (x *Execution) awaitChange(ctx context.Context, changed <-chan *store.Outcome) (stale bool) {
	var alarm <-chan time.Time
	if !x.alarm.IsZero() {
		alarm = time.After(max(x.alarm.Sub(x.clock.store), 0) - time.Since(x.clock.local))
	}
	recheck := x.recheck
	x.unlocked(func() {
		select {
		case <-recheck:
		case <-ctx.Done():
		case <-changed:
			stale = true
		case <-alarm:
			stale = true
		}
	})
	return stale && x.ending == nil && (x.active > 0 || x.linger > 0) // Parking reads the row, but lingering only listens.
}

// park lets go of a run whose branches are all blocked, unless the row has an update for them.
// Once it has parked, another claim may already have resumed the execution.
func (x *Execution) park() (parked bool) {
	wait := host.Wait{LastMessage: x.inbox.LastSeq, Cancelled: x.cancel != nil, Bytes: x.footprint(), Brief: x.brief != nil}
	for b := range x.blocked {
		if b.blocker.BeforeStep {
			x.release()
			return false
		}
		wait.WakeAt = journal.Earliest(wait.WakeAt, b.blocker.Deadline)
		for _, topic := range b.blocker.Topics {
			wait.Add(topic, b.blocker.Expects[topic])
		}
	}
	slices.Sort(wait.Topics)
	wait.Position = x.whereBranchesStand()
	var update *host.Update
	err := x.ask(func(h host.Host) (err error) { update, err = h.Park(wait); return err })
	if update != nil {
		x.learn(update)
	}
	return err == nil && update == nil
}

// Linger makes the branch's next block brief, and reports true, if the host will then linger at once and for no longer than limit.
func (b *Branch) Linger(limit time.Duration) bool {
	if x := b.x; x.linger > 0 && x.linger <= limit && x.active == 1 && x.confirmed && !x.paused && !x.draining {
		x.brief = b
	}
	return b.x.brief == b
}

// footprint estimates the memory that the execution holds while parked. Whatever it has replayed or
// recorded may still be in its variables.
func (x *Execution) footprint() int {
	return len(x.blocked)*branchBytes + (len(x.inbox.BySeq)+x.journal.Len())*entryBytes +
		x.inputBytes + x.journal.Bytes + x.inbox.Bytes
}

// Drain has the execution stop before its next step. It returns when ctx ends, or when the steps in flight
// have had their grace.
func (x *Execution) Drain(ctx context.Context) {
	x.mu.Lock()
	x.draining = true
	x.mu.Unlock()
	began := time.Now()
	for pause := x.config.StepGrace; async.Sleep(ctx, pause); pause = 20 * time.Millisecond {
		x.mu.Lock()
		inGrace := x.onceInFlight > 0 && time.Since(began) < x.config.AtMostOnceGrace
		x.mu.Unlock()
		if !inGrace {
			return
		}
	}
}
