package engine

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/cron"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

const (
	// missedAfter is how late a tick must be for CatchUpNone to drop it.
	missedAfter  = time.Minute
	ticksPerPass = 100
	// TickLabel holds, on a scheduled run, the time of its tick in RFC 3339.
	TickLabel = "tick"
)

// PutSchedule creates a schedule whose runs are started like start, or updates the one of that name.
// An update that keeps the timing keeps the ticks that are still owed.
func (e *Engine) PutSchedule(ctx context.Context, s store.Schedule, start store.Start) error {
	s.Cron, s.TimeZone = strings.Join(strings.Fields(s.Cron), " "), cmp.Or(strings.TrimSpace(s.TimeZone), "UTC")
	s.Overlap, s.CatchUp = cmp.Or(s.Overlap, durabletype.OverlapSkip), cmp.Or(s.CatchUp, durabletype.CatchUpLatest)
	var nameErr error
	s.Name, nameErr = e.scheduleName(ctx, s.Name)
	ticks, cronErr := cron.Parse(s.Cron, s.TimeZone)
	run, startErr := e.prepare(start)
	if err := cmp.Or(nameErr, checkSchedule(&s), cronErr, startErr); err != nil {
		return err
	}
	s.TimeZone = ticks.Zone.String()
	s.Workflow, s.Queue, s.Input, s.Labels = run.Workflow, run.Queue, run.Input, run.Labels
	s.Priority, s.Key, s.Timeout, s.AlwaysRuns = run.Priority, run.Key, run.Timeout, run.AlwaysRuns

	// In one transaction with a tick, this would be overwritten by the definition that the tick read.
	return e.WriteAlone(ctx, func(t *transition.Txn) (transition.Stage, error) {
		lock := &store.ScheduleLock{Name: s.Name}
		t.Batch.ScheduleLocks = append(t.Batch.ScheduleLocks, lock)
		return func(t *transition.Txn) (transition.Stage, error) {
			s.Next = ticks.After(t.Now)
			for _, old := range lock.Schedules {
				if s.LastUID = old.LastUID; old.Cron == s.Cron && old.TimeZone == s.TimeZone {
					s.Next = old.Next
				}
			}
			if s.Next.IsZero() {
				return nil, durabletype.ErrInvalid.Withf("the cron expression %q names no date", s.Cron)
			}
			s.DueAt = s.Next
			t.Batch.ScheduleSaves = append(t.Batch.ScheduleSaves, s)
			t.Notify(store.Notice{Kind: store.DueSoon})
			return nil, nil
		}, nil
	})
}

// Schedules lists the schedules.
func (e *Engine) Schedules(ctx context.Context) ([]store.Schedule, error) {
	return transition.Ask(ctx, e.CallTimeout, e.Store.Schedules)
}

// DeleteSchedule stops a schedule. Its runs go on.
func (e *Engine) DeleteSchedule(ctx context.Context, name string) error {
	name, err := e.scheduleName(ctx, name)
	if err := cmp.Or(err, durabletype.CheckName("the schedule's name", name)); err != nil {
		return err
	}
	existed, err := transition.Ask(ctx, e.CallTimeout, func(ctx context.Context) (bool, error) { return e.Store.DeleteSchedule(ctx, name) })
	if err == nil && !existed {
		return durabletype.ErrNotFound.Withf("no such schedule")
	}
	return err
}

// tickSchedules starts the runs that are due, in the transaction that moves their schedules on.
func (e *Engine) tickSchedules(t *transition.Txn) (transition.Stage, error) {
	lock := &store.ScheduleLock{}
	t.Batch.ScheduleLocks = append(t.Batch.ScheduleLocks, lock)
	return func(t *transition.Txn) (transition.Stage, error) {
		previous := make([]store.Lookup, len(lock.Schedules))
		for i, s := range lock.Schedules {
			if previous[i].UID = s.LastUID; s.LastUID != "" {
				t.Batch.Lookups = append(t.Batch.Lookups, &previous[i])
			}
		}
		return func(t *transition.Txn) (transition.Stage, error) {
			for i, s := range lock.Schedules {
				e.tick(t, s, previous[i].Run != nil && !previous[i].Run.Status.Ended())
			}
			return nil, nil
		}, nil
	}, nil
}

func (e *Engine) tick(t *transition.Txn, s store.Schedule, previousOpen bool) {
	defer func() { t.Batch.ScheduleSaves = append(t.Batch.ScheduleSaves, s) }()
	ticks, err := cron.Parse(s.Cron, s.TimeZone)
	if err != nil {
		e.Outages.Note(e.Life, "schedule "+s.Name, err)
		s.DueAt = t.Now.Add(time.Minute)
		return
	}
	if s.CatchUp != durabletype.CatchUpAll {
		s.Next = ticks.Latest(s.Next, t.Now)
	}
	for range ticksPerPass {
		if s.Next.After(t.Now) {
			break
		}
		if previousOpen && s.Overlap == durabletype.OverlapWait {
			s.DueAt = t.Now.Add(transition.PollInterval / 4)
			return
		}
		missed := s.CatchUp == durabletype.CatchUpNone && t.Now.Sub(s.DueAt) > missedAfter && t.Now.Sub(s.Next) > missedAfter
		if !missed && (!previousOpen || s.Overlap == durabletype.OverlapAllow) {
			run := nextRun(&s)
			t.Insert(run)
			s.LastUID, previousOpen = run.UID, true
		}
		s.Next = cmp.Or(ticks.After(s.Next), store.Never)
	}
	s.DueAt = s.Next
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

func nextRun(s *store.Schedule) *store.Insert {
	labels := map[string]string{TickLabel: s.Next.UTC().Format(time.RFC3339)}
	for name, value := range s.Labels {
		labels[name] = cmp.Or(labels[name], value)
	}
	row := store.Row{
		ID: store.NewID(), UID: tickUID(s, s.Next), Workflow: s.Workflow, Queue: s.Queue, Priority: s.Priority, Key: s.Key,
		Detail: store.Detail{AlwaysRuns: s.AlwaysRuns},
	}
	return &store.Insert{Run: store.Run{Row: row, StartedBy: "schedule", Labels: labels, Input: s.Input}, Timeout: s.Timeout}
}
