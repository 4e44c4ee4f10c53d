package inspect

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

const (
	timelinePage = 1000
	// maxShownValue is the size past which a description leaves out a step's or a signal's value.
	maxShownValue = 16 << 10
)

// Summarise describes a run as a list shows it.
func (in Inspector) Summarise(run *store.Run) durabletype.Summary {
	s := run.Summary()
	s.Error = in.failure(run.Failure)
	if stall := run.StallCause(); stall != nil {
		s.Stalled = &durabletype.Stall{Cause: in.failure(stall.Cause), Version: stall.Version, Since: run.UpdatedAt, Acceptable: stall.Doubt != ""}
	}
	s.Unserved = run.NeedsWorker() && !in.runner.LastFleet().Serves(&run.Row)
	return s
}

// Describe reads a run in full.
func (in Inspector) Describe(ctx context.Context, uid string) (*durabletype.Description, error) {
	run, err := in.runner.Lookup(ctx, nil, store.Lookup{Ref: store.Ref{UID: uid}, WithInput: true, WithValue: true})
	if err != nil {
		return nil, err
	}
	d := &durabletype.Description{Summary: in.Summarise(run)}
	input, inputErr := in.runner.Coder.Plain(run.Input)
	result, resultErr := in.runner.Coder.Plain(run.Value)
	unreadable := cmp.Or(inputErr, resultErr)
	d.Input, d.Result, d.Encrypted = input, result, unreadable != nil
	for _, noted := range run.Interventions {
		noted.Error = in.failure(noted.Failure)
		d.Interventions = append(d.Interventions, noted.Intervention)
	}
	if d.Conditions, err = in.conditions(ctx, &run.Row); err != nil {
		return nil, err
	}
	if run.HasPast() || run.Inbox > 0 {
		if d.Timeline, err = in.timeline(ctx, &run.Row, 0); err != nil {
			return nil, err
		}
	}
	return d, unreadable
}

// conditions says what a run waits for. Its row knows a child only by ID.
func (in Inspector) conditions(ctx context.Context, run *store.Row) (conditions []durabletype.Condition, err error) {
	var lookups []*store.Lookup
	children := map[int]*store.Lookup{}
	for i, topic := range run.Awaited() {
		kind, name, _ := strings.Cut(topic, ":")
		if kind == durabletype.OnAnswer {
			name = store.CalledUID(topic)
		}
		conditions = append(conditions, durabletype.Condition{Kind: kind, Name: name})
		if id, err := uuid.Parse(name); err == nil && conditions[i].Kind == durabletype.OnChild {
			children[i] = &store.Lookup{Ref: store.Ref{ID: id}}
			lookups = append(lookups, children[i])
		}
	}
	holders, err := in.lookUpHolders(ctx, conditions)
	if err != nil {
		return nil, err
	}
	lookups = slices.AppendSeq(lookups, maps.Values(holders))
	if len(lookups) > 0 {
		if err := in.runner.Read(ctx, func(t *transition.Txn) { t.Batch.Lookups = append(t.Batch.Lookups, lookups...) }); err != nil {
			return nil, err
		}
	}
	for i, child := range children {
		if conditions[i].Name = ""; child.Run != nil {
			conditions[i].Name = child.Run.UID
		}
	}
	for i, holder := range holders {
		if holder.Run != nil {
			conditions[i].HeldBy = holder.Run.UID
		}
	}
	if !run.WakeAt.IsZero() {
		conditions = append(conditions, durabletype.Condition{Kind: durabletype.OnTimer, Until: run.WakeAt.UTC()})
	}
	return conditions, nil
}

// Timeline reads the page of a run's history before a position, or its latest page if that is zero.
func (in Inspector) Timeline(ctx context.Context, uid string, before int) (durabletype.Timeline, error) {
	run, err := in.runner.Lookup(ctx, nil, store.Lookup{Ref: store.Ref{UID: uid}})
	if err != nil {
		return durabletype.Timeline{}, err
	}
	return in.timeline(ctx, &run.Row, before)
}

func (in Inspector) timeline(ctx context.Context, run *store.Row, before int) (durabletype.Timeline, error) {
	if before <= 0 || before > math.MaxInt32 {
		before = math.MaxInt32
	}
	return transition.Ask(ctx, in.runner.CallTimeout, func(ctx context.Context) (page durabletype.Timeline, err error) {
		records, signals, err := in.readTimeline(ctx, run, before)
		if len(records) == timelinePage && records[0].Seq > 1 {
			page.Earlier = records[0].Seq
		}
		page.Steps = in.fold(records)
		for _, signal := range signals {
			value, omitted := in.shown(signal.Value, ofSignal, signal.Seq)
			page.Signals = append(page.Signals, durabletype.SignalInfo{
				Name: store.SentName(signal.Topic), Update: strings.HasPrefix(signal.Topic, store.UpdatePrefix), By: signal.By,
				Value: value, Omitted: omitted, At: signal.At, Unread: !signal.Taken,
			})
		}
		return page, err
	})
}

// readTimeline counts the signals on a run's shelf as its own. They are read first, since they only move from there to the run.
func (in Inspector) readTimeline(ctx context.Context, run *store.Row, before int) (records []store.Record, signals []store.Signal, err error) {
	query := store.TimelineQuery{Before: before, Limit: timelinePage, MaxValue: maxShownValue}
	var shelved []store.Signal
	if run.HasShelf() {
		query.Run = run.Shelf()
		if _, shelved, err = in.runner.Store.Timeline(ctx, query); err != nil {
			return nil, nil, err
		}
	}
	query.Run = run.ID
	records, signals, err = in.runner.Store.Timeline(ctx, query)
	signals = append(signals, shelved...)
	slices.SortStableFunc(signals, func(a, b store.Signal) int { return cmp.Compare(a.Seq, b.Seq) })
	signals = slices.CompactFunc(signals, func(a, b store.Signal) bool { return a.Seq == b.Seq })
	return records, signals[max(0, len(signals)-timelinePage):], err
}

// fold gathers each operation's records.
func (in Inspector) fold(records []store.Record) (steps []durabletype.StepInfo) {
	index := map[durabletype.Key]int{}
	// undone holds the operations whose next record begins them anew.
	undone := map[durabletype.Key]bool{}
	for _, record := range records {
		_, seen := index[record.Key]
		if record.Phase == store.PhaseSet || record.Phase == store.PhaseVoid {
			undone[record.Key] = undone[record.Key] || seen && record.Phase == store.PhaseVoid
			continue
		}
		if !seen {
			index[record.Key] = len(steps)
			steps = append(steps, durabletype.StepInfo{Key: record.Key})
		}
		step := &steps[index[record.Key]]
		if seen && (record.Phase == store.PhaseReset || undone[record.Key]) && step.Status != durabletype.Queued {
			earlier := *step
			earlier.Earlier = nil
			step.Earlier, step.Result, step.Omitted = append(step.Earlier, earlier), nil, nil
		}
		if !seen || undone[record.Key] {
			step.StartedAt = record.At.Add(-record.Took)
		}
		step.UpdatedAt, step.Position, undone[record.Key] = record.At, record.Seq, record.Phase == store.PhaseReset
		switch record.Phase {
		case store.PhaseBegun, store.PhaseStarted:
			step.Status = durabletype.Running
		case store.PhaseTimer:
			step.Status = durabletype.Waiting
		case store.PhaseReset:
			step.Status = durabletype.Queued
		case store.PhaseRetry, store.PhaseDone:
			step.Attempts++
			step.Result, step.Omitted = in.shown(record.Value, ofRecord, record.Seq)
			if record.Failure != "" || record.Kind == durabletype.KindMark && journal.FoundByDigest(record.Key) {
				step.Result, step.Omitted = nil, nil // It is only a digest.
			}
			step.Error, step.Status = in.failure(record.Failure), durabletype.Completed
			if record.Phase == store.PhaseRetry {
				step.Status = durabletype.Waiting
			} else if step.Error != nil {
				step.Status = durabletype.Failed
			}
		}
	}
	return steps
}
