package store

import (
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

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
	Carried    Payload              `json:"carried,omitzero"`
	Labels     map[string]string    `json:"labels,omitzero"`
	Priority   durabletype.Priority `json:"priority,omitzero"`
	Key        string               `json:"key,omitzero"`
	Timeout    time.Duration        `json:"timeout,omitzero"`
	AlwaysRuns bool                 `json:"always_runs,omitzero"`
	Rules      []Rule               `json:"rules,omitzero"`

	// Next is the earliest tick that has been neither run nor dropped.
	Next time.Time `json:"next"`
	ScheduleState
}

// ScheduleState is what a schedule keeps however it is defined anew.
type ScheduleState struct {
	// LastUID is the run that the overlap policy looks at. LastBackfilled is set if a backfill started it.
	LastUID        string `json:"last_uid,omitzero"`
	LastBackfilled bool   `json:"last_backfilled,omitzero"`
	// LastID tells that run from a later one of its uid. It is zero for a backfill's, and for one that the first version started.
	LastID ID `json:"last_id,omitzero"`
	// LastEnded is set once that run has been seen ended.
	LastEnded bool `json:"last_ended,omitzero"`
	// LastResult is of those runs, but for a backfill's.
	LastResult
	// Skipped counts the ticks that were dropped because that run was open.
	Skipped int `json:"skipped,omitzero"`
	// While Paused, Next stays behind.
	Paused        bool           `json:"paused,omitzero"`
	Backfill      *Backfill      `json:"backfill,omitzero"`
	Interventions []Intervention `json:"interventions,omitzero"`
}

// Last names the run that the overlap policy looks at.
func (s *ScheduleState) Last() Ref {
	if s.LastID != (ID{}) {
		return Ref{ID: s.LastID}
	}
	return Ref{UID: s.LastUID}
}

// SetLast makes a new run the one that the overlap policy looks at.
func (s *ScheduleState) SetLast(run *Row) {
	s.LastUID, s.LastID, s.LastBackfilled, s.LastEnded, s.Skipped = run.UID, run.ID, false, false, 0
}

// SetLastBackfilled is SetLast for a backfill's run, which may have been stored before.
func (s *ScheduleState) SetLastBackfilled(uid string) {
	s.SetLast(&Row{UID: uid})
	s.LastBackfilled = true
}

// Backfill is one that is under way. It keeps the timing that it was asked for with, which bounds its ticks.
type Backfill struct {
	durabletype.Backfill
	Cron     string `json:"cron"`
	TimeZone string `json:"time_zone"`
	By       string `json:"by,omitzero"`
}

// Never is the next tick of an expression that has no more within the years that are searched.
var Never = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
