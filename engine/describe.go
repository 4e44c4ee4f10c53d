package engine

import (
	"context"
	"encoding/json"
	"math"
	"strings"
	"time"
)

const (
	timelinePage = 1000
	// maxShownValue is the size past which a description leaves out a step's or a signal's value.
	maxShownValue = 16 << 10
)

// Summary is what a list shows of a run.
type Summary struct {
	UID, Workflow, Queue string
	Status               Status
	// Error is set if the run failed or was cancelled.
	Error *Error
	// Version is the application version that the run is pinned to, once a worker has claimed it.
	Version string
	// Executor is the ID of the worker that executes it now.
	Executor  string
	StartedBy string
	Labels    map[string]string
	Priority  Priority
	Key       string
	// ParentUID is set for a child, and ForkedFrom for a fork.
	ParentUID, ForkedFrom string

	// WaitingOn holds "signal:<name>", "child:<id>" and "retry:<step>" entries: at most 32.
	WaitingOn []string
	// WakeAt is when its timer or its delay ends.
	WakeAt, Deadline time.Time
	// Unserved is set for an open run that no live worker could execute.
	Unserved bool
	Paused   bool
	// Cancel is set once a cancel is accepted. The run may still be cleaning up.
	Cancel *Cancellation
	// Crashes counts the workers lost under it since it last made progress.
	Crashes int
	// Round counts the times it has continued as new.
	Round int
	// Generation counts its adoptions and retries. Retired describes the latest 20.
	Generation int
	Retired    []Generation

	// UpdatedAt is when Status last changed, so for an ended run it is when it ended.
	CreatedAt, UpdatedAt time.Time
}

// Description is a run in full.
type Description struct {
	Summary
	Input, Result json.RawMessage
	// Timeline holds the latest steps and signals.
	Timeline
}

// Timeline is a page of a run's history, oldest first. Values over 16 KiB are left out.
type Timeline struct {
	Steps []StepInfo
	// Signals holds the latest 1,000 that the run accepted.
	Signals []SignalInfo
	// Earlier, if not zero, is the position from which to read the page before this one.
	Earlier int
}

// StepInfo describes a step, wait, child start or mark. A step shows from its first record on.
type StepInfo struct {
	Key
	// Status is Running (at most once, and begun), Waiting (for a timer or a retry), Completed, Failed,
	// or Queued if a retry of the run will do it again.
	Status   Status
	Attempts int
	// Result is a step's result, a wait's winner or a child's id, uid and workflow.
	Result json.RawMessage
	// Error is the latest attempt's.
	Error                *Error
	StartedAt, UpdatedAt time.Time
}

// SignalInfo describes an accepted signal.
type SignalInfo struct {
	Name, By string
	Value    json.RawMessage
	At       time.Time
}

func (e *Engine) summarise(run *Run) Summary {
	return Summary{
		UID: run.UID, Workflow: run.Workflow, Queue: run.Queue, Status: run.Status, Error: e.payloads.failure(run.Failure),
		Version: run.Version, Executor: run.Executor, StartedBy: run.StartedBy, Labels: run.Labels,
		Priority: run.Priority, Key: run.Key, ParentUID: run.ParentUID, ForkedFrom: run.ForkedFrom,
		WaitingOn: run.WaitingOn, WakeAt: run.WakeAt, Deadline: run.Deadline,
		Unserved: !run.Status.Ended() && run.Status != Running && !e.fleet.Load().serves(&run.Row),
		Paused:   run.Paused, Cancel: run.Cancel, Crashes: run.Crashes,
		Round: run.Round, Generation: run.Generation, Retired: run.Retired,
		CreatedAt: run.CreatedAt, UpdatedAt: run.UpdatedAt,
	}
}

// Describe reads a run in full.
func (e *Engine) Describe(ctx context.Context, uid string) (*Description, error) {
	run, err := e.lookup(ctx, nil, Lookup{Ref: Ref{UID: uid}, WithInput: true, WithValue: true})
	if err != nil {
		return nil, err
	}
	d := &Description{Summary: e.summarise(run)}
	if d.Input, err = e.payloads.plain(run.Input); err != nil {
		return nil, err
	}
	if d.Result, err = e.payloads.plain(run.Value); err != nil {
		return nil, err
	}
	if run.Epoch > 0 || run.Inbox > 0 {
		d.Timeline, err = e.timeline(ctx, run.ID, 0)
	}
	return d, err
}

// Timeline reads the page of a run's history before a position, or its latest page if that is zero.
func (e *Engine) Timeline(ctx context.Context, uid string, before int) (Timeline, error) {
	run, err := e.lookup(ctx, nil, Lookup{Ref: Ref{UID: uid}})
	if err != nil {
		return Timeline{}, err
	}
	return e.timeline(ctx, run.ID, before)
}

func (e *Engine) timeline(ctx context.Context, id ID, before int) (Timeline, error) {
	if before <= 0 || before > math.MaxInt32 {
		before = math.MaxInt32
	}
	return ask(ctx, e.options.CallTimeout, func(ctx context.Context) (page Timeline, err error) {
		records, signals, err := e.store.Timeline(ctx, TimelineQuery{Run: id, Before: before, Limit: timelinePage, MaxValue: maxShownValue})
		if len(records) == timelinePage && records[0].Seq > 1 {
			page.Earlier = records[0].Seq
		}
		page.Steps = e.fold(records)
		for _, signal := range signals {
			value, _ := e.payloads.plain(signal.Value)
			page.Signals = append(page.Signals, SignalInfo{strings.TrimPrefix(signal.Topic, SignalPrefix), signal.By, value, signal.At})
		}
		return page, err
	})
}

// fold gathers each operation's records.
func (e *Engine) fold(records []Record) (steps []StepInfo) {
	index := map[Key]int{}
	for _, record := range records {
		if _, seen := index[record.Key]; !seen {
			index[record.Key] = len(steps)
			steps = append(steps, StepInfo{Key: record.Key, StartedAt: record.At.Add(-record.Took)})
		}
		step := &steps[index[record.Key]]
		step.UpdatedAt = record.At
		switch record.Phase {
		case PhaseBegun:
			step.Status = Running
		case PhaseTimer:
			step.Status = Waiting
		case PhaseReset:
			step.Status = Queued
		case PhaseRetry, PhaseDone:
			step.Attempts++
			step.Result, _ = e.payloads.plain(record.Value)
			step.Error, step.Status = e.payloads.failure(record.Failure), Completed
			if record.Phase == PhaseRetry {
				step.Status = Waiting
			} else if step.Error != nil {
				step.Status = Failed
			}
		}
	}
	return steps
}
