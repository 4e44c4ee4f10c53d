package engine

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

const (
	// missedAfter is how late a tick must be for CatchUpNone to drop it.
	missedAfter  = time.Minute
	ticksPerPass = 100
	// TickLabel holds, on a scheduled run, the time of its tick in RFC 3339.
	TickLabel = "tick"
)

// never is the next tick of an expression that has no more within the years that are searched.
var never = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// Schedule starts a run at each tick of a cron expression.
type Schedule struct {
	Name string `json:"-"`
	// DueAt is when a worker should next look at it: at Next, or later if that tick waits for a run.
	DueAt time.Time `json:"-"`

	Cron     string              `json:"cron"`
	TimeZone string              `json:"time_zone"`
	Overlap  durabletype.Overlap `json:"overlap"`
	CatchUp  durabletype.CatchUp `json:"catch_up"`

	Workflow   string               `json:"workflow"`
	Queue      string               `json:"queue"`
	Input      Payload              `json:"input"`
	Labels     map[string]string    `json:"labels,omitzero"`
	Priority   durabletype.Priority `json:"priority,omitzero"`
	Key        string               `json:"key,omitzero"`
	Timeout    time.Duration        `json:"timeout,omitzero"`
	AlwaysRuns bool                 `json:"always_runs,omitzero"`

	// Next is the earliest tick that has been neither run nor dropped.
	Next    time.Time `json:"next"`
	LastUID string    `json:"last_uid,omitzero"`
}

// PutSchedule creates a schedule whose runs are started like start, or updates the one of that name.
// An update that keeps the timing keeps the ticks that are still owed.
func (e *Engine) PutSchedule(ctx context.Context, s Schedule, start Start) error {
	s.Cron, s.TimeZone = strings.Join(strings.Fields(s.Cron), " "), cmp.Or(strings.TrimSpace(s.TimeZone), "UTC")
	s.Overlap, s.CatchUp = cmp.Or(s.Overlap, durabletype.OverlapSkip), cmp.Or(s.CatchUp, durabletype.CatchUpLatest)
	ticks, cronErr := parseCron(s.Cron, s.TimeZone)
	run, startErr := e.prepare(start)
	if err := cmp.Or(s.check(), cronErr, startErr); err != nil {
		return err
	}
	s.TimeZone = ticks.zone.String()
	s.Workflow, s.Queue, s.Input, s.Labels = run.Workflow, run.Queue, run.Input, run.Labels
	s.Priority, s.Key, s.Timeout, s.AlwaysRuns = run.Priority, run.Key, run.Timeout, run.AlwaysRuns

	// In one transaction with a tick, this would be overwritten by the definition that the tick read.
	return e.writes.call(ctx, &transition{apart: true, first: func(t *txn) (stage, error) {
		lock := &ScheduleLock{Name: s.Name}
		t.batch.ScheduleLocks = append(t.batch.ScheduleLocks, lock)
		return func(t *txn) (stage, error) {
			s.Next = ticks.after(t.now)
			for _, old := range lock.Schedules {
				if s.LastUID = old.LastUID; old.Cron == s.Cron && old.TimeZone == s.TimeZone {
					s.Next = old.Next
				}
			}
			if s.Next.IsZero() {
				return nil, durabletype.ErrInvalid.Withf("the cron expression %q names no date", s.Cron)
			}
			s.DueAt = s.Next
			t.batch.ScheduleSaves = append(t.batch.ScheduleSaves, s)
			t.notify(Topic{Kind: topicTimers})
			return nil, nil
		}, nil
	}})
}

func (s *Schedule) check() error {
	switch {
	case len(s.tickUID(time.Time{})) > durabletype.MaxName:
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

func (s *Schedule) tickUID(tick time.Time) string {
	return s.Name + "@" + tick.UTC().Format(time.RFC3339)
}

// Schedules lists the schedules.
func (e *Engine) Schedules(ctx context.Context) ([]Schedule, error) {
	return ask(ctx, e.options.CallTimeout, e.store.Schedules)
}

// DeleteSchedule stops a schedule. Its runs go on.
func (e *Engine) DeleteSchedule(ctx context.Context, name string) error {
	if err := durabletype.CheckName("the schedule's name", name); err != nil {
		return err
	}
	existed, err := ask(ctx, e.options.CallTimeout, func(ctx context.Context) (bool, error) { return e.store.DeleteSchedule(ctx, name) })
	if err == nil && !existed {
		return durabletype.ErrNotFound.Withf("no such schedule")
	}
	return err
}

// tickSchedules starts the runs that are due, in the transaction that moves their schedules on.
func tickSchedules(t *txn) (stage, error) {
	lock := &ScheduleLock{}
	t.batch.ScheduleLocks = append(t.batch.ScheduleLocks, lock)
	return func(t *txn) (stage, error) {
		previous := make([]Lookup, len(lock.Schedules))
		for i, s := range lock.Schedules {
			if previous[i].UID = s.LastUID; s.LastUID != "" {
				t.batch.Lookups = append(t.batch.Lookups, &previous[i])
			}
		}
		return func(t *txn) (stage, error) {
			for i, s := range lock.Schedules {
				t.tick(s, previous[i].Run != nil && !previous[i].Run.Status.Ended())
			}
			return nil, nil
		}, nil
	}, nil
}

func (t *txn) tick(s Schedule, previousOpen bool) {
	defer func() { t.batch.ScheduleSaves = append(t.batch.ScheduleSaves, s) }()
	ticks, err := parseCron(s.Cron, s.TimeZone)
	if err != nil {
		t.engine.outages.Note(t.engine.life, "schedule "+s.Name, err)
		s.DueAt = t.now.Add(time.Minute)
		return
	}
	if s.CatchUp != durabletype.CatchUpAll {
		s.Next = ticks.latest(s.Next, t.now)
	}
	for range ticksPerPass {
		if s.Next.After(t.now) {
			break
		}
		if previousOpen && s.Overlap == durabletype.OverlapWait {
			s.DueAt = t.now.Add(pollInterval / 4)
			return
		}
		missed := s.CatchUp == durabletype.CatchUpNone && t.now.Sub(s.DueAt) > missedAfter && t.now.Sub(s.Next) > missedAfter
		if !missed && (!previousOpen || s.Overlap == durabletype.OverlapAllow) {
			s.LastUID, previousOpen = t.insert(s.run(), nil).UID, true
		}
		s.Next = cmp.Or(ticks.after(s.Next), never)
	}
	s.DueAt = s.Next
}

func (s *Schedule) run() Insert {
	labels := map[string]string{TickLabel: s.Next.UTC().Format(time.RFC3339)}
	for name, value := range s.Labels {
		labels[name] = cmp.Or(labels[name], value)
	}
	row := Row{
		ID: newID(), UID: s.tickUID(s.Next), Workflow: s.Workflow, Queue: s.Queue, Priority: s.Priority, Key: s.Key,
		Detail: Detail{AlwaysRuns: s.AlwaysRuns},
	}
	return Insert{Run: Run{Row: row, StartedBy: "schedule", Labels: labels, Input: s.Input}, Timeout: s.Timeout}
}
