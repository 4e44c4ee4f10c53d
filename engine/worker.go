package engine

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Body is a workflow's code. decode fills in its input.
type Body func(root *Branch, decode func(input any) error) (result any, err error)

// Queue is what a worker knows of a queue that it serves.
type Queue struct {
	Slots int
	durabletype.Limits
}

// WorkerOptions configure a [Worker]. Package durable supplies the defaults.
type WorkerOptions struct {
	// ID is unique to this start of the process.
	ID, Name, Version string
	Bodies            map[string]Body
	Queues            map[string]Queue
	DeadAfter         time.Duration
	// StepGrace and AtMostOnceGrace are how long a drain waits for steps in flight.
	StepGrace, AtMostOnceGrace time.Duration
	// CachedRuns bounds the parked executions kept in memory.
	CachedRuns int
	// Retention is how long ended runs are kept. Zero keeps them for ever.
	Retention time.Duration
	// Intercept, if set, is called in place of each step's function. It is for tests.
	Intercept func(ctx context.Context, step string, run func(context.Context) (any, error)) (any, error)
	// Tracer, if set, is told where each body goes. It is for tests.
	Tracer Tracer
}

// Tracer follows executions. It is called with their lock.
type Tracer interface {
	// Reached is called as a branch enters an operation, whether or not that is recorded.
	Reached(uid string, operation durabletype.Key)
	// CutShort is called for a branch that is ended with its parent.
	CutShort(uid, branch string)
}

// Worker executes runs.
type Worker struct {
	engine  *Engine
	options WorkerOptions
	slots   map[string]*slots
	cache   *cache
	// stepBase gives steps the values of the context that the engine was made with.
	stepBase context.Context
	// suspect is set while this worker executes a run that may be killing workers.
	suspect atomic.Bool

	// A drain ends these in turn: when it begins, when the fleet knows of it, and when its time is up.
	claiming, keeping, working             context.Context
	stopClaiming, stopKeeping, stopWorking context.CancelFunc
	loops                                  sync.WaitGroup

	mu sync.Mutex
	// claims holds each run from before its claim commits until this worker is done with it.
	claims  map[ID]*claim
	tenures sync.WaitGroup
}

// NewWorker returns the engine's worker. It does nothing until Start.
func (e *Engine) NewWorker(options WorkerOptions) *Worker {
	w := &Worker{
		engine: e, options: options, slots: map[string]*slots{}, cache: newCache(options.CachedRuns),
		claims: map[ID]*claim{}, stepBase: context.WithoutCancel(e.life),
	}
	w.working, w.stopWorking = context.WithCancel(e.life)
	w.keeping, w.stopKeeping = context.WithCancel(w.working)
	w.claiming, w.stopClaiming = context.WithCancel(w.keeping)
	for name, queue := range options.Queues {
		w.slots[name] = &slots{free: semaphore.NewWeighted(int64(queue.Slots))}
	}
	return w
}

// Executor describes the worker for its heartbeat.
func (w *Worker) Executor() durabletype.Executor {
	o := &w.options
	return durabletype.Executor{
		ID: o.ID, Name: o.Name, Version: o.Version, DeadAfter: o.DeadAfter, Draining: w.claiming.Err() != nil,
		Queues: slices.Sorted(maps.Keys(o.Queues)), Workflows: slices.Sorted(maps.Keys(o.Bodies)),
	}
}

// Poller describes the jobs that the worker wants.
func (w *Worker) Poller() Poller {
	executor := w.Executor()
	poller := Poller{Executor: executor.ID, Routes: Routes(executor), Slots: map[string]int{}, Deliver: w.Deliver}
	for name, queue := range w.options.Queues {
		poller.Slots[name] = queue.Slots
	}
	return poller
}

// Start lets the worker claim runs. Its first heartbeat must be stored by then.
func (w *Worker) Start(ctx context.Context) error {
	e := w.engine
	for name, queue := range w.options.Queues {
		if err := e.store.SetLimits(ctx, name, queue.Limits); err != nil {
			return err
		}
	}
	if _, err := e.Fleet(ctx); err != nil {
		return err
	}
	e.listen()
	e.worker.Store(w)
	w.every(w.claiming, "timers", Topic{Kind: topicTimers}, w.fireDue)
	w.every(w.claiming, "cascade", Topic{Kind: topicCascades}, w.cascade)
	w.every(w.working, "reconcile", Topic{Kind: topicOwned}, w.reconcile)
	for name := range w.options.Queues {
		w.every(w.claiming, "admit", gateTopic(name), (&admitter{worker: w, queue: name}).admit)
	}
	if w.options.Retention > 0 {
		w.every(w.claiming, "retention", Topic{Kind: topicNone}, w.purger())
	}
	return nil
}

// every repeats a task: on a notice, when the task asked to be called again, and at each poll.
func (w *Worker) every(ctx context.Context, activity string, topic Topic, task func(context.Context) (again time.Duration, err error)) {
	e := w.engine
	sub := e.hub.subscribe(topic)
	w.loops.Go(func() {
		defer e.hub.unsubscribe(sub, topic)
		for ctx.Err() == nil {
			again, err := ask(ctx, e.options.FlushTimeout, task)
			e.outages.Note(ctx, activity, err)
			if again = min(again, e.options.IdlePoll); err != nil {
				again = pollInterval
			}
			select {
			case <-sub:
			case <-time.After(again):
			case <-ctx.Done():
			}
		}
	})
}

// StopClaiming begins a drain.
func (w *Worker) StopClaiming() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopClaiming()
}

// HandOver gives up each run at its next step, and returns when none is left. Steps in flight get
// their grace period, unless ctx ends first. It follows StopClaiming.
func (w *Worker) HandOver(ctx context.Context) {
	w.stopKeeping()
	w.cache.close()
	defer context.AfterFunc(ctx, w.stopWorking)()
	w.tenures.Wait()
	w.stopWorking()
	w.loops.Wait()
}

// spareSlot returns a slot in which a run that has just become due can skip its queue, or nil.
func (w *Worker) spareSlot(run *Row, fleet *Fleet, patience time.Duration) *slot {
	if w == nil || w.slots[run.Queue] == nil || w.options.Bodies[run.Workflow] == nil || fleet.limits(run.Queue) {
		return nil
	}
	return w.slots[run.Queue].spare(w.claiming, patience)
}

// Deliver takes a job that has waited so long in a queue. It claims the job's run and returns when
// the run has given up its slot. A stale or repeated job does nothing.
func (w *Worker) Deliver(queue string, id ID, waited time.Duration) {
	slots, began := w.slots[queue], time.Now()
	s := slots.acquire(w.claiming, jobPatience)
	defer s.drop()
	if waited+time.Since(began) > backlogWait {
		slots.lastBacklog.mark()
		defer slots.lastBacklog.mark()
	}

	var c *claim
	// If this fails the job stays fetched, and a sweep replaces it.
	ctx, cancel := context.WithTimeout(w.working, w.engine.options.CallTimeout)
	err := w.engine.writes.do(ctx, 0, withRun(Ref{ID: id}, func(t *txn, r *row) (stage, error) {
		c = nil
		decide := func(t *txn) (stage, error) {
			switch {
			case r.Status != durabletype.Queued || r.Route == "" || r.Held:
			case r.was != durabletype.Queued:
				return nil, errBusy // Its last owner's writes may be in this very transaction.
			case s == nil || t.fleet.limits(r.Queue):
				t.enqueue(r)
			default:
				c = t.claimQueued(r, s)
			}
			return nil, nil
		}
		if w.wouldAdopt(&r.Row) {
			t.readFleet()
			return decide, nil
		}
		return decide(t)
	}))
	cancel()

	if err == nil && c != nil {
		<-c.done
	} else if s == nil && slots.free.Acquire(w.claiming, 1) == nil {
		// Runs that skipped the queue fill the slots. Standing in for one keeps the queue from fetching more.
		slots.free.Release(1)
	}
}

func (w *Worker) wouldAdopt(run *Row) bool {
	return run.Version != "" && run.Version != w.options.Version
}

// reconcile makes up for lost notices and lost acknowledgements, by comparing the runs that the
// store says this worker owns with those that it executes.
func (w *Worker) reconcile(ctx context.Context) (time.Duration, error) {
	e := w.engine
	w.mu.Lock()
	before := maps.Clone(w.claims)
	w.mu.Unlock()
	owned, err := e.store.Owned(ctx, w.options.ID)
	if err != nil {
		return 0, err
	}
	var forgotten []Row
	w.mu.Lock()
	for _, run := range owned {
		if c := w.claims[run.ID]; c == nil {
			forgotten = append(forgotten, run)
		} else if c.knows(&run) {
			delete(before, run.ID)
		}
	}
	w.mu.Unlock()
	for _, c := range before {
		offer(c.changed, nil)
	}
	if _, err := e.releaseAll(ctx, forgotten, change{apply: (*txn).requeue}); err != nil {
		return 0, err
	}
	// An idle worker makes no other read that would notice a queue's new limits.
	_, err = e.Fleet(ctx)
	return atNextPoll, err
}
