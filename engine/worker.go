package engine

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/room"
	"github.com/datalayer/datalayer-durable/engine/parked"
	"github.com/datalayer/datalayer-durable/engine/retention"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/async"
)

// AtNextPoll is what a repeated task answers when it has nothing more to do.
const AtNextPoll = transition.AtNextPoll

// Slots bounds the runs that a worker executes at a time. Package queue supplies it.
type Slots interface {
	// Spare returns a slot that no queued run is waiting for, or nil.
	Spare(ctx context.Context, queue string, patience Patience) Slot
}

// Patience says when to wait a moment for a spare slot.
type Patience int

// The kinds of patience.
const (
	NeverWait Patience = iota
	WaitIfSlotsTurnOver
	AlwaysWait
)

// Slot is the right to execute one run. Exactly one of Take and Drop has effect.
type Slot interface {
	// Take passes the slot to an execution, which must Release it. It reports false if the slot is used up.
	Take() bool
	Release()
	// Drop frees a slot that was not taken.
	Drop()
	// Used reports whether the slot has been taken or dropped.
	Used() bool
}

// Quarantine keeps runs that kill their workers from harming others. Package recovery supplies it.
type Quarantine interface {
	// Enter reports whether the worker may execute a run now. If so, leave must be called when it is done
	// with the run, or has seen it make progress.
	Enter(run *store.Row) (leave func(), ok bool)
	// Recover takes a running run from a worker that was lost under it.
	Recover(t *transition.Txn, r *transition.Run)
}

// WorkerOptions configure a [Worker]. Package durable supplies the defaults.
type WorkerOptions struct {
	// ID is unique to this start of the process.
	ID, Name, Version string
	Bodies            map[string]exec.Body
	// Signals is [durabletype.Executor.Signals].
	Signals      map[string]map[string]string
	Declarations []durabletype.Declaration
	Queues       []string
	Limits       map[string]durabletype.Limits
	Slots        Slots
	Quarantine   Quarantine
	DeadAfter    time.Duration
	// Probation is how long a run must go without losing another worker for those that it lost to be forgotten.
	Probation time.Duration
	// ChildrenWait lets a crowd of children wait a moment for slots, which spares a database their jobs.
	ChildrenWait bool
	// Linger is how long a run that gets many messages keeps its claim in wait for the next. It needs notices.
	Linger time.Duration
	// CachedRuns bounds the parked executions kept in memory.
	CachedRuns int
	// MaxLoadedBytes bounds the stored size of the large runs that it executes at a time.
	MaxLoadedBytes int
	Retention      retention.Policy
	// Executions configures each execution. NewWorker fills in its Coder, Observer, Interceptors, Logger and StepContext.
	Executions host.Config
}

// Worker executes runs.
type Worker struct {
	engine  *Engine
	options WorkerOptions
	cache   *parked.Cache
	room    *room.Room

	// A drain ends claiming when it begins, keeping once the fleet knows of it and runs may be handed over,
	// and working when its time is up.
	claiming, keeping, working             context.Context
	stopClaiming, stopKeeping, stopWorking context.CancelFunc
	loops                                  sync.WaitGroup

	mu sync.Mutex
	// claims holds each run from before its claim commits until this worker is done with it.
	claims     map[store.ID]*claim
	openClaims sync.WaitGroup
}

// NewWorker returns the engine's worker. It does nothing until Start.
func (e *Engine) NewWorker(options WorkerOptions) *Worker {
	x := &options.Executions
	x.Coder, x.Observer, x.Logger, x.StepContext = e.Coder, e.Observer, e.Logger, context.WithoutCancel(e.Life)
	x.Interceptors = e.Interceptors
	w := &Worker{engine: e, options: options, cache: parked.NewCache(options.CachedRuns), claims: map[store.ID]*claim{}}
	w.room = room.New(options.MaxLoadedBytes)
	w.working, w.stopWorking = context.WithCancel(e.Life)
	w.keeping, w.stopKeeping = context.WithCancel(w.working)
	w.claiming, w.stopClaiming = context.WithCancel(w.keeping)
	return w
}

func (w *Worker) build() string { return w.options.Executions.Build }

// ID returns the ID of the worker's executor.
func (w *Worker) ID() string { return w.options.ID }

// Engine returns the worker's engine.
func (w *Worker) Engine() *Engine { return w.engine }

// Claiming returns a context that ends when the worker begins to drain.
func (w *Worker) Claiming() context.Context { return w.claiming }

// Executor describes the worker for its heartbeat.
func (w *Worker) Executor() durabletype.Executor {
	o := &w.options
	return durabletype.Executor{
		ID: o.ID, Name: o.Name, Version: o.Version, Build: o.Executions.Build, Signals: o.Signals, DeadAfter: o.DeadAfter, Draining: w.claiming.Err() != nil,
		Queues: slices.Sorted(slices.Values(o.Queues)), Workflows: slices.Sorted(maps.Keys(o.Bodies)), Limits: o.Limits, Declarations: o.Declarations,
	}
}

// Start lets the worker claim runs. Its first heartbeat, and its queues' limits, must be stored by then.
func (w *Worker) Start(ctx context.Context) error {
	e := w.engine
	if _, err := e.ReadFleet(ctx); err != nil {
		return err
	}
	e.Listen()
	e.worker.Store(w)
	e.OnWoken(w.claimWoken)
	w.Repeat("timers", store.Notice{Kind: store.DueSoon}, w.fireDue)
	w.Repeat("cascade", store.Notice{Kind: store.CancelToPassOn}, e.Cascade)
	w.Repeat("chores", store.Notice{Kind: store.ChoresToDo}, w.choreTask())
	w.Repeat("lines", store.Notice{Kind: store.LineMayMove}, e.MoveLines)
	w.repeat(w.working, "reconcile", store.Notice{Kind: store.OwnershipInDoubt}, e.IdlePoll, 0, w.reconcile)
	if w.options.Retention.Deletes() {
		w.Repeat("retention", store.Notice{Kind: store.NoNotice}, w.purger())
	}
	return nil
}

// Task is a piece of housekeeping. It says how soon it should be called again.
type Task func(context.Context) (again time.Duration, err error)

// Repeat calls a task until the worker drains: on a notice, when the task asked for it, and at each poll.
func (w *Worker) Repeat(activity string, notice store.Notice, task Task) {
	w.repeat(w.claiming, activity, notice, w.engine.IdlePoll, 0, task)
}

// OnNotice is Repeat with no poll, for one of many tasks. A single other task must poll for all of them, and publish their notices.
func (w *Worker) OnNotice(activity string, notice store.Notice, task Task) {
	w.repeat(w.claiming, activity, notice, AtNextPoll, AtNextPoll, task)
}

func (w *Worker) repeat(ctx context.Context, activity string, notice store.Notice, poll, first time.Duration, task Task) {
	e := w.engine
	sub := e.Notices.Subscribe(notice)
	w.loops.Go(func() {
		defer e.Notices.Unsubscribe(sub, notice)
		for pause := first; ; {
			var due <-chan time.Time
			if pause != AtNextPoll {
				due = time.After(pause)
			}
			select {
			case <-sub:
			case <-due:
			case <-ctx.Done():
			}
			if ctx.Err() != nil {
				return
			}
			again, err := transition.Ask(ctx, e.FlushTimeout, task)
			e.Outages.Note(ctx, activity, err)
			if pause = min(again, poll); err != nil {
				pause = transition.PollInterval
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
	w.cache.Close()
	defer context.AfterFunc(ctx, w.stopWorking)()
	w.openClaims.Wait()
	w.stopWorking()
	w.loops.Wait()
}

// reconcile makes up for lost notices and lost acknowledgements, by comparing the runs that the
// store says this worker owns with those that it executes.
func (w *Worker) reconcile(ctx context.Context) (time.Duration, error) {
	e := w.engine
	w.mu.Lock()
	before := maps.Clone(w.claims)
	w.mu.Unlock()
	owned, err := e.Store.Owned(ctx, w.options.ID)
	if err != nil {
		return 0, err
	}
	var forgotten []store.Row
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
		async.Offer(c.changed, nil)
	}
	if _, err := e.ChangeUnmoved(ctx, forgotten, transition.Change{Apply: (*transition.Txn).Requeue}); err != nil {
		return 0, err
	}
	// An idle worker makes no other read that would notice a queue's new limits.
	_, err = e.ReadFleet(ctx)
	return AtNextPoll, err
}
