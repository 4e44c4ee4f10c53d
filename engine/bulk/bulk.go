// Package bulk keeps actions on many runs in the store, and takes them forward. Any process may do so: it holds a
// lease on a job for one page.
package bulk

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/inspect"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/async"
	"github.com/datalayer/datalayer-durable/internal/bulkjob"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// Actions is a process's access to the bulk actions of a store.
type Actions struct {
	runner *transition.Runner
	runs   runs
	lease  time.Duration

	// role says which jobs this process takes forward. For a Client, adopted has their ids.
	role    Role
	adopted sync.Map
	// hasChecks is set if the program acts on each run itself.
	hasChecks bool
	senderOf  SenderOf

	wake    chan struct{}
	begin   sync.Once
	life    context.Context
	end     context.CancelFunc
	driving sync.WaitGroup
}

// Role says which jobs a process takes forward. All but a Worker do so only while no worker is alive.
type Role int

const (
	// Client takes those that it started.
	Client Role = iota
	// Console takes those that Held would, but for signals and those whose process has checks of its own.
	Console
	// Held is the program itself with its worker held back. It takes those that began with no worker alive and that none
	// has taken since, and so none that a restore has brought back from the workers.
	Held
	// Worker takes any.
	Worker
)

// RoleOf returns the role of a process.
func RoleOf(hasWorkflows, onHold, isConsole bool) Role {
	switch {
	case hasWorkflows && onHold:
		return Held
	case hasWorkflows:
		return Worker
	case isConsole:
		return Console
	}
	return Client
}

// New returns Actions that call act for each run. If that is nil they call the engine, or for a signal its sender.
// lease is how long a page waits for a process that has died.
func New(e *engine.Engine, role Role, lease time.Duration, act func(context.Context, durabletype.BulkCall) error, senderOf SenderOf) *Actions {
	const leastLease = 3 * time.Second
	do := actOn(e, senderOf)
	if act != nil {
		do = func(ctx context.Context, _ store.ID, call durabletype.BulkCall) error { return act(ctx, call) }
	}
	runner := e.Runner
	a := &Actions{
		runner: runner, runs: runs{runner, e.Inspector, do}, lease: max(lease, leastLease), role: role, hasChecks: act != nil, senderOf: senderOf,
		wake: make(chan struct{}, 1),
	}
	a.life, a.end = context.WithCancel(runner.Life)
	return a
}

// stored is a job with its row.
type stored struct {
	bulkjob.Job
	// Holder is the lease under which a page is being acted on.
	Holder string `json:",omitzero"`
	// HadNoWorker is set if none was alive at its start, until one takes it forward.
	HadNoWorker bool `json:",omitzero"`
	// HadChecks is set if the process that started it acts on each run itself.
	HadChecks bool `json:",omitzero"`

	row store.Bulk
}

func (a *Actions) newJob(ctx context.Context, filter durabletype.Filter, req durabletype.BulkRequest) (bulkjob.Job, error) {
	job, err := bulkjob.New(filter, req)
	if err == nil {
		// Once, since which runs a name means can depend on the runs that there are.
		err = a.runs.inspector.Tidy(ctx, &job.Filter)
	}
	if err == nil && job.Action == durabletype.BulkSignal && job.Filter.Workflow != "" && !a.hasChecks {
		_, err = a.senderOf(ctx, job.Filter.Workflow, job.Signal)
	}
	return job, err
}

// Preview counts the runs that a request would act on.
func (a *Actions) Preview(ctx context.Context, filter durabletype.Filter, req durabletype.BulkRequest) (durabletype.Bulk, error) {
	job, err := a.newJob(ctx, filter, req)
	if err == nil {
		err = job.Count(ctx, a.runs)
	}
	return job.Bulk, err
}

// Start stores a job, unless more runs match than were shown, or its id is in use.
func (a *Actions) Start(ctx context.Context, filter durabletype.Filter, req durabletype.BulkRequest, shown int) (none durabletype.Bulk, _ error) {
	job, err := a.newJob(ctx, filter, req)
	if err != nil {
		return none, err
	}
	workflows, err := a.runs.inspector.Declarations(ctx)
	if err != nil {
		return none, err
	}
	if job.Payload != "" && a.runner.Codec == nil && slices.ContainsFunc(workflows, func(d durabletype.Declaration) bool { return d.HasCodec }) {
		return none, engine.ErrEncrypted
	}
	found, err := a.Get(ctx, job.ID)
	if errors.Is(err, durabletype.ErrNotFound) {
		if err = a.insert(ctx, stored{Job: job, HadNoWorker: len(workflows) == 0, HadChecks: a.hasChecks}, shown); err == nil {
			found, err = a.Get(ctx, job.ID)
		}
	}
	if err != nil {
		return none, err
	}
	if found, err = job.Repeats(found); err == nil && len(workflows) == 0 && a.role == Client {
		a.adopted.Store(found.ID, nil)
		a.drive()
	}
	async.Offer(a.wake, struct{}{})
	return found, err
}

func (a *Actions) insert(ctx context.Context, job stored, shown int) error {
	err := job.Confirm(ctx, a.runs, shown)
	if err == nil && job.Payload != "" {
		var sealed store.Payload
		sealed, err = a.runner.Coder.Seal(store.Payload(job.Payload))
		job.Payload = string(sealed)
	}
	if err == nil {
		job.row.ID = job.ID
		_, err = a.save(ctx, &job)
	}
	return err
}

// Get reads one.
func (a *Actions) Get(ctx context.Context, id string) (durabletype.Bulk, error) {
	job, err := a.readOne(ctx, id)
	return job.Bulk, err
}

// List reads the latest, newest first.
func (a *Actions) List(ctx context.Context) (bulks []durabletype.Bulk, _ error) {
	jobs, err := a.read(ctx, store.BulkQuery{Limit: durabletype.MaxBulks})
	for _, job := range jobs {
		bulks = append(bulks, job.Bulk)
	}
	return bulks, err
}

// Stop has no further page begun.
func (a *Actions) Stop(ctx context.Context, id, by string) (durabletype.Bulk, error) {
	job, _, err := a.update(ctx, id, func(job *stored) bool {
		running := job.State == durabletype.BulkRunning
		job.Stop(by)
		return running
	})
	return job.Bulk, err
}

func (a *Actions) read(ctx context.Context, query store.BulkQuery) ([]stored, error) {
	rows, err := transition.Ask(ctx, a.runner.CallTimeout, func(ctx context.Context) ([]store.Bulk, error) { return a.runner.Store.Bulks(ctx, query) })
	jobs := make([]stored, len(rows))
	for i, row := range rows {
		err = errors.Join(err, json.Unmarshal([]byte(row.Job), &jobs[i]))
		jobs[i].row, jobs[i].CreatedAt, jobs[i].UpdatedAt = row, row.CreatedAt, row.UpdatedAt
	}
	return jobs, err
}

func (a *Actions) readOne(ctx context.Context, id string) (stored, error) {
	if err := durabletype.CheckName("the id", names.Tidy(id)); err != nil {
		return stored{}, err
	}
	jobs, err := a.read(ctx, store.BulkQuery{ID: names.Tidy(id), Limit: 1})
	if err == nil && len(jobs) == 0 {
		err = bulkjob.ErrNotFound
	}
	if err != nil {
		return stored{}, err
	}
	return jobs[0], nil
}

func (a *Actions) save(ctx context.Context, job *stored) (bool, error) {
	if job.row.Over = job.Over(); job.row.Over {
		job.Payload = ""
	}
	text, err := json.Marshal(job)
	if err != nil {
		return false, durabletype.ErrInvalid.Withf("the bulk action can't be stored: %v", err)
	}
	job.row.Job = string(text)
	return transition.Ask(ctx, a.runner.CallTimeout, func(ctx context.Context) (bool, error) { return a.runner.Store.SaveBulk(ctx, job.row) })
}

// update applies a change to a job as it now is, unless change returns false.
func (a *Actions) update(ctx context.Context, id string, change func(*stored) bool) (_ stored, changed bool, _ error) {
	for attempt := 0; ; attempt++ {
		job, err := a.readOne(ctx, id)
		if err != nil || !change(&job) {
			return job, false, err
		}
		if saved, err := a.save(ctx, &job); saved || err != nil {
			return job, saved, err
		}
		async.Sleep(ctx, async.RetryDelay(attempt))
	}
}

// runs implements [bulkjob.Runs].
type runs struct {
	runner    *transition.Runner
	inspector inspect.Inspector
	act       action
}

func (r runs) Count(ctx context.Context, filter durabletype.Filter) (int, error) {
	counts, err := r.inspector.Count(ctx, filter, "")
	return counts.Total, err
}

func (r runs) List(ctx context.Context, filter durabletype.Filter) (page []bulkjob.Turn, next string, _ error) {
	listed, next, err := r.inspector.ListStored(ctx, filter)
	for _, run := range listed {
		page = append(page, bulkjob.Turn{UID: run.UID, Workflow: run.Workflow, ID: run.ID})
	}
	return page, next, err
}

func (r runs) UID(ctx context.Context, turn bulkjob.Turn) (string, error) {
	run, err := r.runner.Lookup(ctx, nil, store.Lookup{Ref: engine.Call{UID: turn.UID, ID: turn.ID}.Ref()})
	if err != nil {
		return "", err
	}
	return run.UID, nil
}

func (r runs) Act(ctx context.Context, turn bulkjob.Turn, call durabletype.BulkCall) (err error) {
	if call.Payload, err = r.runner.Coder.Plain(store.Payload(call.Payload)); err != nil {
		return err
	}
	return r.act(ctx, turn.ID, call)
}

func (r runs) ActedOn(ctx context.Context, uid, by string) (bool, error) {
	run, err := r.runner.Lookup(ctx, nil, store.Lookup{Ref: store.Ref{UID: uid}})
	return err == nil && slices.ContainsFunc(run.Interventions, func(noted store.Intervention) bool { return noted.By == by }), err
}
