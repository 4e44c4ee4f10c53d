// Package queue decides which run a worker executes next: by its slots, by a queue's limits, and by River's fetch.
package queue

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Queue is what a worker knows of a queue that it serves.
type Queue struct {
	Slots  int
	Limits durabletype.Limits
}

// Queues are those that one worker serves. They are its [engine.Slots].
type Queues struct {
	queues map[string]Queue
	slots  map[string]*slots
}

// New returns queues whose slots are all free.
func New(queues map[string]Queue) *Queues {
	q := &Queues{queues: queues, slots: map[string]*slots{}}
	for name, queue := range queues {
		q.slots[name] = &slots{free: semaphore.NewWeighted(int64(queue.Slots))}
	}
	return q
}

// Spare implements [engine.Slots].
func (q *Queues) Spare(ctx context.Context, queue string, patience engine.Patience) engine.Slot {
	if slots := q.slots[queue]; slots != nil {
		return slots.spare(ctx, patience)
	}
	return nil
}

// Limits returns the limits of each queue, for the worker to declare in its heartbeat.
func (q *Queues) Limits() map[string]durabletype.Limits {
	limits := map[string]durabletype.Limits{}
	for name, queue := range q.queues {
		limits[name] = queue.Limits
	}
	return limits
}

// KeepLimits puts a worker's limits in force, after its first heartbeat and before it starts. From then on the
// worker also lifts the limits that no heartbeat has declared for as long as grace.
func (q *Queues) KeepLimits(ctx context.Context, w *engine.Worker, grace time.Duration) error {
	keepers := limitKeepers{runner: w.Engine().Runner}
	for name, queue := range q.queues {
		keepers.each = append(keepers.each, &limitKeeper{runner: keepers.runner, queue: name, own: queue.Limits, grace: grace})
	}
	if err := keepers.start(ctx); err != nil {
		return err
	}
	w.Repeat("limits", store.Notice{Kind: store.NoNotice}, keepers.keep)
	return nil
}

// Feed has a started worker admit the runs of the queues that have limits, and returns the poller
// that gives it the jobs of the others.
func (q *Queues) Feed(w *engine.Worker) store.Poller {
	executor := w.Executor()
	poller := store.Poller{Executor: executor.ID, Routes: store.Routes(executor), Slots: map[string]int{}}
	for name, queue := range q.queues {
		poller.Slots[name] = queue.Slots
		w.OnNotice("admit", store.AdmitNotice(name), (&admitter{worker: w, queue: name, routes: poller.Routes, slots: q.slots[name]}).admit)
	}
	w.Repeat("find admissions", store.Notice{Kind: store.NoNotice}, pollAdmissions(w.Engine()))
	poller.Deliver = func(queue string, run store.ID, waited time.Duration) { deliver(w, q.slots[queue], run, waited) }
	poller.Accept = func(offer *store.Offer) (others, left bool) { return q.accept(w, offer) }
	return poller
}

// deliver takes a job, with how long it has waited, and returns when its run has given up its slot.
func deliver(w *engine.Worker, slots *slots, run store.ID, waited time.Duration) {
	began := time.Now()
	slot := slots.acquire(w.Claiming(), jobPatience)
	if slot != nil {
		defer slot.Drop()
	}
	if waited+time.Since(began) > backlogWait {
		slots.lastBacklog.mark()
		defer slots.lastBacklog.mark()
	}
	if !w.ClaimJob(run, slot) && slot == nil && slots.free.Acquire(w.Claiming(), 1) == nil {
		// Runs that skipped the queue fill the slots. Waiting for one keeps the queue from fetching more.
		slots.free.Release(1)
	}
}
