package queue

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/riverqueue/river/riverdriver"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// The notice of new jobs names their runs. One worker claims each at once, which saves the fetch.
// The others have River look a moment later, in case that worker is full or gone.

// othersFirst is how long River is kept from hearing of runs that are another worker's to claim.
const othersFirst = 10 * time.Millisecond

// accept claims the offered runs that fall to this worker. It reports whether others fall to other workers, and whether
// any that fall to this one are left for River.
func (q *Queues) accept(w *engine.Worker, offer *store.Offer) (others, left bool) {
	var workers []durabletype.Executor
	for _, x := range w.Engine().LastFleet().Executors {
		if !x.Silent && x.Serves(offer.Queue, offer.Workflow) && (offer.Version == "" || offer.Version == x.Version) {
			workers = append(workers, x)
		}
	}
	if !slices.ContainsFunc(workers, func(x durabletype.Executor) bool { return x.ID == w.ID() }) {
		return false, true
	}
	for _, run := range offer.Runs {
		if len(workers) > 1 && preferred(workers, run) != w.ID() {
			others = true
			continue
		}
		slot := q.Spare(w.Claiming(), offer.Queue, engine.NeverWait)
		if slot == nil {
			return others, true
		}
		go func() {
			defer slot.Drop()
			w.ClaimJob(run, slot)
		}()
	}
	return others, false
}

// preferred gives a run the same worker each time, which is then likely to have it in its cache.
func preferred(workers []durabletype.Executor, run store.ID) string {
	return slices.MaxFunc(workers, func(a, b durabletype.Executor) int {
		first, second := store.DerivedID(run, a.ID), store.DerivedID(run, b.ID)
		return bytes.Compare(first[:], second[:])
	}).ID
}

// listener passes on to River the notices of the jobs that no offer has dealt with.
type listener struct {
	riverdriver.Listener
	fetcher *fetcher
	// held has the notices that River is to hear later, at most one for each queue, oldest first.
	held []heldNotice
}

type heldNotice struct {
	*riverdriver.Notification
	queue string
	until time.Time
}

func (l *listener) WaitForNotification(ctx context.Context) (*riverdriver.Notification, error) {
	for {
		if len(l.held) > 0 && time.Until(l.held[0].until) <= 0 {
			due := l.held[0].Notification
			l.held = l.held[1:]
			return due, nil
		}
		heard, err := l.next(ctx)
		if err != nil || heard != nil && l.isForNow(heard) {
			return heard, err
		}
	}
}

// next returns nil if a held notice comes due first.
func (l *listener) next(ctx context.Context) (*riverdriver.Notification, error) {
	if len(l.held) == 0 {
		return l.Listener.WaitForNotification(ctx)
	}
	until, cancel := context.WithDeadline(ctx, l.held[0].until)
	defer cancel()
	heard, err := l.Listener.WaitForNotification(until)
	if err != nil && until.Err() != nil && ctx.Err() == nil {
		return nil, nil
	}
	return heard, err
}

func (l *listener) isForNow(heard *riverdriver.Notification) bool {
	var offer store.Offer
	if json.Unmarshal([]byte(heard.Payload), &offer) != nil || l.fetcher.lastActive[offer.Queue] == nil {
		return true
	}
	l.fetcher.lastActive[offer.Queue].mark() // So that the fetch which follows is not answered from a survey.
	if len(offer.Runs) == 0 {
		return true
	}
	others, left := l.fetcher.accept(&offer)
	if others && !slices.ContainsFunc(l.held, func(held heldNotice) bool { return held.queue == offer.Queue }) {
		l.held = append(l.held, heldNotice{heard, offer.Queue, time.Now().Add(othersFirst)})
	}
	return left
}
