package engine

import (
	"context"
	"math"
	"strings"

	"github.com/google/uuid"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

const (
	timelinePage = 1000
	// maxShownValue is the size past which a description leaves out a step's or a signal's value.
	maxShownValue = 16 << 10
)

func (e *Engine) summarise(run *Run) durabletype.Summary {
	s := durabletype.Summary{
		UID: run.UID, Workflow: run.Workflow, Queue: run.Queue, Status: run.Status, Error: e.payloads.failure(run.Failure),
		Version: run.Version, Executor: run.Executor, StartedBy: run.StartedBy, Labels: run.Labels,
		Priority: run.Priority, Key: run.Key, ParentUID: run.ParentUID, ForkedFrom: run.ForkedFrom,
		WaitingOn: run.WaitingOn, WakeAt: run.WakeAt, Deadline: run.Deadline,
		Unserved: !run.Status.Ended() && run.Status != durabletype.Running && !e.fleet.Load().serves(&run.Row),
		Paused:   run.Paused, Crashes: run.Crashes,
		Round: run.Round, Generation: run.Generation,
		CreatedAt: run.CreatedAt, UpdatedAt: run.UpdatedAt,
	}
	if run.Cancel != nil {
		s.Cancel = new(run.Cancel.Cancellation)
	}
	for _, retired := range run.Retired {
		s.Retired = append(s.Retired, retired.Generation)
	}
	return s
}

// Describe reads a run in full.
func (e *Engine) Describe(ctx context.Context, uid string) (*durabletype.Description, error) {
	run, err := e.lookup(ctx, nil, Lookup{Ref: Ref{UID: uid}, WithInput: true, WithValue: true})
	if err != nil {
		return nil, err
	}
	d := &durabletype.Description{Summary: e.summarise(run)}
	if d.Input, err = e.payloads.plain(run.Input); err != nil {
		return nil, err
	}
	if d.Result, err = e.payloads.plain(run.Value); err != nil {
		return nil, err
	}
	if d.Conditions, err = e.conditions(ctx, &run.Row); err != nil {
		return nil, err
	}
	if run.Epoch > 0 || run.Inbox > 0 {
		d.Timeline, err = e.timeline(ctx, run.ID, 0)
	}
	return d, err
}

// conditions says what a run waits for. Its row knows a child only by ID.
func (e *Engine) conditions(ctx context.Context, run *Row) (conditions []durabletype.Condition, err error) {
	var lookups []*Lookup
	children := map[int]*Lookup{}
	for i, topic := range run.WaitingOn {
		kind, name, _ := strings.Cut(topic, ":")
		conditions = append(conditions, durabletype.Condition{Kind: durabletype.ConditionKind(kind), Name: name})
		if id, err := uuid.Parse(name); err == nil && conditions[i].Kind == durabletype.OnChild {
			children[i] = &Lookup{Ref: Ref{ID: id}}
			lookups = append(lookups, children[i])
		}
	}
	if len(lookups) > 0 {
		if err := e.read(ctx, func(t *txn) { t.batch.Lookups = append(t.batch.Lookups, lookups...) }); err != nil {
			return nil, err
		}
	}
	for i, child := range children {
		if conditions[i].Name = ""; child.Run != nil {
			conditions[i].Name = child.Run.UID
		}
	}
	if !run.WakeAt.IsZero() {
		conditions = append(conditions, durabletype.Condition{Kind: durabletype.OnTimer, Until: run.WakeAt.UTC()})
	}
	return conditions, nil
}

// Timeline reads the page of a run's history before a position, or its latest page if that is zero.
func (e *Engine) Timeline(ctx context.Context, uid string, before int) (durabletype.Timeline, error) {
	run, err := e.lookup(ctx, nil, Lookup{Ref: Ref{UID: uid}})
	if err != nil {
		return durabletype.Timeline{}, err
	}
	return e.timeline(ctx, run.ID, before)
}

func (e *Engine) timeline(ctx context.Context, id ID, before int) (durabletype.Timeline, error) {
	if before <= 0 || before > math.MaxInt32 {
		before = math.MaxInt32
	}
	return ask(ctx, e.options.CallTimeout, func(ctx context.Context) (page durabletype.Timeline, err error) {
		records, signals, err := e.store.Timeline(ctx, TimelineQuery{Run: id, Before: before, Limit: timelinePage, MaxValue: maxShownValue})
		if len(records) == timelinePage && records[0].Seq > 1 {
			page.Earlier = records[0].Seq
		}
		page.Steps = e.fold(records)
		for _, signal := range signals {
			value, _ := e.payloads.plain(signal.Value)
			page.Signals = append(page.Signals, durabletype.SignalInfo{Name: strings.TrimPrefix(signal.Topic, SignalPrefix), By: signal.By, Value: value, At: signal.At})
		}
		return page, err
	})
}

// fold gathers each operation's records.
func (e *Engine) fold(records []Record) (steps []durabletype.StepInfo) {
	index := map[durabletype.Key]int{}
	for _, record := range records {
		if _, seen := index[record.Key]; !seen {
			index[record.Key] = len(steps)
			steps = append(steps, durabletype.StepInfo{Key: record.Key, StartedAt: record.At.Add(-record.Took)})
		}
		step := &steps[index[record.Key]]
		step.UpdatedAt = record.At
		switch record.Phase {
		case PhaseBegun:
			step.Status = durabletype.Running
		case PhaseTimer:
			step.Status = durabletype.Waiting
		case PhaseReset:
			step.Status = durabletype.Queued
		case PhaseRetry, PhaseDone:
			step.Attempts++
			step.Result, _ = e.payloads.plain(record.Value)
			step.Error, step.Status = e.payloads.failure(record.Failure), durabletype.Completed
			if record.Phase == PhaseRetry {
				step.Status = durabletype.Waiting
			} else if step.Error != nil {
				step.Status = durabletype.Failed
			}
		}
	}
	return steps
}
