package model

import (
	"fmt"
	"github.com/stretchr/testify/require"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

// The one schedule ticks on leap days, so in a script it starts only the runs that it is asked for.
const (
	scheduleName      = "runs"
	scheduledWorkflow = 1
)

func leapDay(year int) time.Time { return time.Date(year, time.February, 29, 0, 0, 0, 0, time.UTC) }

// backfill is the leap years from one to another.
type backfill struct {
	from, to    int
	overlapping bool
}

type schedule struct {
	paused bool
	// last is the latest run that it started under its overlap policy.
	last           *run
	lastBackfilled bool
	lastResult     lastResult
	// backfill is under way, and has come to the year in next.
	backfill *backfill
	next     int
}

func scheduleCalls(a *author, m *model, _ picker) []choice[call] {
	answering := func(text string, do func(system) error) call {
		return call{text, func(s system) string { return codeOf(do(s)) }}
	}
	stored := m.schedule != nil
	return []choice[call]{
		{1 + weightIf(!stored, 30), func() call { return answering("store the schedule", system.Schedule) }},
		{1 + weightIf(stored, 3), func() call {
			paused := a.oneIn(2)
			return answering(when(paused, "pause")+when(!paused, "resume")+" the schedule", func(s system) error { return s.PauseSchedule(paused) })
		}},
		{m.ifRoom(weightIf(stored, 5)), func() call {
			uid, overlapping := pick(a, "run7", "run8", "run9"), a.oneIn(3)
			return call{"trigger the schedule as " + uid + when(overlapping, ", overlapping"), func(s system) string { return created(s.Trigger(uid, overlapping)) }}
		}},
		{m.ifRoom(weightIf(stored, 6)), func() call {
			from := pick(a, 1980, 1984, 1988)
			b := backfill{from, from + pick(a, 0, 4, 8), a.oneIn(4)}
			return answering(fmt.Sprintf("backfill %+v", b), func(s system) error { return s.Backfill(b) })
		}},
	}
}

func scheduleFact(paused, backfilling bool) string {
	return "the schedule is stored" + when(paused, ", and paused") + when(backfilling, ", with a backfill under way")
}

func (m *model) scheduleFacts() []string {
	if m.schedule == nil {
		return nil
	}
	return []string{scheduleFact(m.schedule.paused, m.schedule.backfill != nil)}
}

func (m *model) Schedule() error {
	if m.schedule == nil {
		m.schedule = new(schedule)
	}
	return nil
}

func (m *model) PauseSchedule(paused bool) error {
	s := m.schedule
	if s == nil {
		return durable.ErrNotFound
	}
	if paused && s.paused && s.backfill != nil {
		m.unspecified = "whether pausing a paused schedule ends a backfill"
	}
	if s.paused = paused; paused {
		s.backfill = nil
	}
	return nil
}

func (s *schedule) busy() bool { return s.last != nil && s.last.open() }

func (m *model) startScheduled(uid string, overlapping, backfilled bool) {
	m.lookAtLast()
	r := m.create(scheduledWorkflow, uid, input{Text: scheduleName})
	if !backfilled {
		r.lastResult = m.schedule.lastResult
	}
	if r.tenant = scheduleName; !overlapping {
		m.schedule.last, m.schedule.lastBackfilled = r, backfilled
	}
}

func (m *model) Trigger(uid string, overlapping bool) (bool, error) {
	switch s := m.schedule; {
	case s == nil:
		return false, durable.ErrNotFound
	case m.runs[uid] != nil:
		return true, nil
	case s.busy() && !overlapping:
		return false, durable.ErrConflict
	}
	m.startScheduled(uid, overlapping, false)
	return false, nil
}

func (m *model) Backfill(b backfill) error {
	switch s := m.schedule; {
	case s == nil:
		return durable.ErrNotFound
	case s.backfill == nil:
		s.backfill, s.next = &b, b.from
	case s.backfill.from != b.from || s.backfill.to != b.to:
		return durable.ErrConflict
	case *s.backfill != b:
		m.unspecified = "a backfill is repeated with another option"
	}
	return nil
}

// carryOutBackfill starts the runs that may start now.
func (m *model) carryOutBackfill() {
	for s := m.schedule; s != nil && s.backfill != nil; {
		uid := scheduleName + "@" + leapDay(s.next).Format(time.RFC3339)
		if s.busy() && !s.backfill.overlapping {
			if m.runs[uid] != nil {
				m.unspecified = "whether a backfill waits before it passes over a tick that has a run"
			}
			return
		}
		if r := m.runs[uid]; r == nil {
			m.startScheduled(uid, s.backfill.overlapping, true)
		} else if !s.backfill.overlapping && r != s.last {
			m.unspecified = "the library takes the run of a tick that it passes over for the previous run"
		}
		if s.next += 4; s.next > s.backfill.to {
			s.backfill = nil
		}
	}
}

func (d *deployment) Schedule() error {
	s := durable.Schedule{Name: scheduleName, Cron: "0 0 29 2 *"}
	return workflow(scheduledWorkflow).Schedule(onBehalfOf(d.Ctx, scheduleName), d.client(), s, input{Text: scheduleName})
}

func (d *deployment) PauseSchedule(paused bool) error {
	if paused {
		return d.client().PauseSchedule(d.Ctx, scheduleName)
	}
	return d.client().ResumeSchedule(d.Ctx, scheduleName)
}

func overlappingIf(overlapping bool) []durable.Option {
	return slices.Repeat([]durable.Option{durable.Overlapping()}, weightIf(overlapping, 1))
}

func (d *deployment) Trigger(uid string, overlapping bool) (bool, error) {
	run, err := d.client().TriggerSchedule(d.Ctx, scheduleName, uid, overlappingIf(overlapping)...)
	return err == nil && run.Existed, err
}

func (d *deployment) Backfill(b backfill) error {
	return d.client().BackfillSchedule(d.Ctx, scheduleName, leapDay(b.from), leapDay(b.to), overlappingIf(b.overlapping)...)
}

func (d *deployment) scheduleFacts() (facts []string) {
	schedules, err := d.Client().Schedules(d.Ctx)
	require.NoError(d.T, err)
	for _, s := range schedules {
		facts = append(facts, scheduleFact(s.Paused, s.Backfill != nil))
	}
	return facts
}
