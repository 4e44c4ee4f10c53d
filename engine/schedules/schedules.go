// Package schedules stores schedules, starts the runs of their ticks, and lets an operator intervene in them.
package schedules

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/cron"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/names"
)

const (
	// missedAfter is how late a tick must be for CatchUpNone to drop it.
	missedAfter  = time.Minute
	ticksPerPass = 100
	// overlapPoll is how often a schedule that waits for its previous run looks at it.
	overlapPoll = transition.PollInterval / 4
	// tickLabel holds, on a scheduled run, the time of its tick in RFC 3339.
	tickLabel = "tick"
)

// Keeper keeps the schedules of a store.
type Keeper struct{ *transition.Runner }

// Put creates a schedule whose runs are like run, or updates the one of that name.
// An update that keeps the timing keeps the ticks that are still owed.
func (k Keeper) Put(ctx context.Context, s store.Schedule, run *store.Insert) error {
	s.Cron, s.TimeZone = strings.Join(strings.Fields(s.Cron), " "), cmp.Or(strings.TrimSpace(s.TimeZone), "UTC")
	s.Overlap, s.CatchUp = cmp.Or(s.Overlap, durabletype.OverlapSkip), cmp.Or(s.CatchUp, durabletype.CatchUpLatest)
	var nameErr error
	s.Name, nameErr = k.storedName(ctx, s.Name)
	ticks, cronErr := cron.Parse(s.Cron, s.TimeZone)
	if err := cmp.Or(nameErr, checkSchedule(&s), cronErr); err != nil {
		return err
	}
	s.TimeZone = ticks.Zone.String()
	s.Workflow, s.Queue, s.Input, s.Labels, s.Rules = run.Workflow, run.Queue, run.Input, run.Labels, run.Rules
	s.Priority, s.Key, s.Timeout, s.AlwaysRuns, s.Carried = run.Priority, run.Key, run.Timeout, run.AlwaysRuns, run.Carried

	return k.lockAlone(ctx, s.Name, func(t *transition.Txn, old *store.Schedule) (transition.Stage, error) {
		s.Next = ticks.After(t.Now)
		if old != nil {
			if s.ScheduleState = old.ScheduleState; old.Cron == s.Cron && old.TimeZone == s.TimeZone {
				s.Next = old.Next
			}
		}
		if s.Next.IsZero() {
			return nil, durabletype.ErrInvalid.Withf("the cron expression %q names no date", s.Cron)
		}
		s.DueAt = s.Next
		saveSchedule(t, s)
		return nil, nil
	})
}

// List lists the schedules.
func (k Keeper) List(ctx context.Context) ([]store.Schedule, error) {
	return transition.Ask(ctx, k.CallTimeout, k.Store.Schedules)
}

// Delete stops a schedule. Its runs go on.
func (k Keeper) Delete(ctx context.Context, name string) error {
	name, err := k.storedName(ctx, name)
	if err := cmp.Or(err, durabletype.CheckName("the schedule's name", name)); err != nil {
		return err
	}
	existed, err := transition.Ask(ctx, k.CallTimeout, func(ctx context.Context) (bool, error) { return k.Store.DeleteSchedule(ctx, name) })
	if err == nil && !existed {
		return errNoSchedule
	}
	return err
}

// Tick starts the runs that are due, in the transaction that moves their schedules on.
func (k Keeper) Tick(t *transition.Txn) (transition.Stage, error) {
	lock := &store.ScheduleLock{}
	t.Batch.ScheduleLocks = append(t.Batch.ScheduleLocks, lock)
	return func(t *transition.Txn) (transition.Stage, error) {
		previousOpen := make([]func() bool, len(lock.Schedules))
		for i := range lock.Schedules {
			previousOpen[i] = askPrevious(t, &lock.Schedules[i])
		}
		return func(t *transition.Txn) (transition.Stage, error) {
			lastRuns := map[*store.Schedule]*store.Insert{}
			for i := range lock.Schedules {
				s := &lock.Schedules[i]
				open, err := tick(t, s, previousOpen[i](), func(run *store.Insert) { lastRuns[s] = run })
				if err == nil && s.Backfill != nil {
					err = backfill(t, s, open)
				}
				if err != nil {
					k.Outages.Note(k.Life, "schedule "+s.Name, err)
					s.DueAt = t.Now.Add(time.Minute)
				}
				t.Batch.ScheduleSaves = append(t.Batch.ScheduleSaves, *s)
			}
			return noteBackfilled(lastRuns), nil
		}, nil
	}, nil
}

// noteBackfilled finds the ticks that already had their runs, which a backfill gave them while they waited.
// Such a run had no last result, so its own must not be passed on.
func noteBackfilled(lastRuns map[*store.Schedule]*store.Insert) transition.Stage {
	if len(lastRuns) == 0 {
		return nil
	}
	return func(t *transition.Txn) (transition.Stage, error) {
		for s, run := range lastRuns {
			if !run.Created {
				s.SetLastBackfilled(run.UID)
				t.Batch.ScheduleSaves = append(t.Batch.ScheduleSaves, *s)
			}
		}
		return nil, nil
	}
}

// askPrevious asks whether the schedule's previous run is open. The answer is there in the next stage,
// and asking for it brings the schedule's LastResult up to date.
func askPrevious(t *transition.Txn, s *store.Schedule) (open func() bool) {
	previous := &store.Lookup{Ref: s.Last()}
	if s.LastUID != "" {
		t.Batch.Lookups = append(t.Batch.Lookups, previous)
	}
	return func() bool {
		switch run := previous.Run; {
		case s.LastUID == "" || s.LastBackfilled:
		case run != nil:
			s.Follow(&run.Row)
			s.LastEnded = run.Status.Ended()
		case !s.LastEnded:
			s.LastCompleted, s.LastCopy = store.NewID(), nil // It was deleted unseen, and an older result must not pass for its own.
		}
		return previous.Run != nil && !previous.Run.Status.Ended()
	}
}

// NoteEnding has a schedule, if it is still stored, look at its previous run now. By its next tick that may be deleted.
func (k Keeper) NoteEnding(ctx context.Context, name string) error {
	return k.lockAlone(ctx, name, func(t *transition.Txn, s *store.Schedule) (transition.Stage, error) {
		if s == nil {
			return nil, nil
		}
		look := askPrevious(t, s)
		return func(t *transition.Txn) (transition.Stage, error) {
			look()
			t.Batch.ScheduleSaves = append(t.Batch.ScheduleSaves, *s)
			return nil, nil
		}, nil
	})
}

// tick handles the ticks that have come, and reports whether the schedule then has an open run. It calls inserted with each run.
func tick(t *transition.Txn, s *store.Schedule, previousOpen bool, inserted func(*store.Insert)) (bool, error) {
	if s.Paused {
		s.DueAt = store.Never
		return previousOpen, nil
	}
	ticks, err := cron.Parse(s.Cron, s.TimeZone)
	if err != nil {
		return previousOpen, err
	}
	if s.CatchUp != durabletype.CatchUpAll {
		s.Next = ticks.Latest(s.Next, t.Now)
	}
	for range ticksPerPass {
		if s.Next.After(t.Now) {
			break
		}
		missed := s.CatchUp == durabletype.CatchUpNone && t.Now.Sub(s.DueAt) > missedAfter && t.Now.Sub(s.Next) > missedAfter
		// Ticks and a backfill alternate, so that neither starves the other, and a backfill's run costs the schedule no tick.
		waits := previousOpen && (s.Overlap == durabletype.OverlapWait || s.Overlap == durabletype.OverlapSkip && s.LastBackfilled)
		if yields := !previousOpen && !missed && !s.LastBackfilled && backfillsInTurn(s); waits || yields {
			s.DueAt = t.Now.Add(overlapPoll)
			return previousOpen, nil
		}
		if !missed && (!previousOpen || s.Overlap == durabletype.OverlapAllow) {
			run := runAt(s, s.Next, "")
			run.Schedule, run.LastResult, previousOpen = s.Name, s.LastResult, true
			t.Insert(run)
			inserted(run)
			s.SetLast(&run.Row)
		} else if previousOpen {
			s.Skipped++
		}
		s.Next = cmp.Or(ticks.After(s.Next), store.Never)
	}
	s.DueAt = s.Next
	return previousOpen, nil
}

// storedName returns the name that a schedule has, or would get.
func (k Keeper) storedName(ctx context.Context, written string) (string, error) {
	return names.Chosen(written, func(name string) (bool, error) {
		schedules, err := k.List(ctx)
		return slices.ContainsFunc(schedules, func(s store.Schedule) bool { return s.Name == name }), err
	})
}

func checkSchedule(s *store.Schedule) error {
	switch {
	case len(tickUID(s, time.Time{})) > durabletype.MaxName:
		return durabletype.ErrInvalid.Withf("the schedule's name leaves no room for a tick's time in a uid of %d bytes", durabletype.MaxName)
	case s.Overlap != durabletype.OverlapSkip && s.Overlap != durabletype.OverlapAllow && s.Overlap != durabletype.OverlapWait:
		return durabletype.ErrInvalid.Withf("the overlap policy %q is none of skip, allow and wait", s.Overlap)
	case s.CatchUp != durabletype.CatchUpLatest && s.CatchUp != durabletype.CatchUpAll && s.CatchUp != durabletype.CatchUpNone:
		return durabletype.ErrInvalid.Withf("the catch-up policy %q is none of latest, all and none", s.CatchUp)
	case s.CatchUp == durabletype.CatchUpAll && s.Overlap == durabletype.OverlapSkip:
		return durabletype.ErrInvalid.Withf("catching up on all ticks needs the overlap policy allow or wait")
	}
	return durabletype.CheckName("the schedule's name", s.Name)
}

func tickUID(s *store.Schedule, tick time.Time) string {
	return s.Name + "@" + tick.UTC().Format(time.RFC3339)
}

func runAt(s *store.Schedule, tick time.Time, by string) *store.Insert {
	labels := map[string]string{tickLabel: tick.UTC().Format(time.RFC3339)}
	for name, value := range s.Labels {
		labels[name] = cmp.Or(labels[name], value)
	}
	row := store.Row{
		ID: store.NewID(), UID: tickUID(s, tick), Workflow: s.Workflow, Queue: s.Queue, Priority: s.Priority, Key: s.Key,
		Detail: store.Detail{AlwaysRuns: s.AlwaysRuns, Carried: s.Carried, Rules: s.Rules},
	}
	return &store.Insert{Run: store.Run{Row: row, StartedBy: cmp.Or(by, "schedule"), Labels: labels, Input: s.Input}, Timeout: s.Timeout}
}
