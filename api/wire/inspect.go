package wire

import (
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Journal is a page of all that a run recorded, oldest first: each call of a step, wait and child.
type Journal struct {
	Steps []Step `json:"steps"`
	// Earlier, unless this is the first page, is the position to ask for the one before it.
	Earlier int `json:"earlier,omitempty"`
}

// Throughput counts the runs that ended in each of the latest intervals.
type Throughput struct {
	Since           time.Time `json:"since"`
	IntervalSeconds int       `json:"interval_seconds"`
	Intervals       int       `json:"intervals"`
	// PartialUntil is set if there were too many runs to count. The counts before it are too low.
	PartialUntil time.Time `json:"partial_until,omitzero"`
	Endings      []Endings `json:"endings"`
}

// Endings counts the runs of a queue that ended in one way, in the interval that began at Start.
type Endings struct {
	Queue  string    `json:"queue"`
	Status Status    `json:"status"`
	Start  time.Time `json:"start"`
	Runs   int       `json:"runs"`
}

// Schedules lists the schedules by name.
type Schedules struct {
	Items []Schedule `json:"items"`
}

// Schedule starts a workflow at the times of a cron expression.
type Schedule struct {
	Name     string `json:"name"`
	Workflow string `json:"workflow"`
	Queue    string `json:"queue"`
	Cron     string `json:"cron"`
	TimeZone string `json:"time_zone"`
	// Next is the earliest tick that is still to be handled. In a pause it stays where it was.
	Next    time.Time `json:"next"`
	LastUID string    `json:"last_uid,omitempty"`
	Paused  bool      `json:"paused,omitempty"`
	// Skipped counts the ticks that it has dropped since it started LastUID, because that run was open.
	Skipped int `json:"skipped,omitempty"`
	// Backfill is nil unless one is under way.
	Backfill *durabletype.Backfill `json:"backfill,omitempty"`
	// Interventions are its latest pauses, resumes, triggers and backfills, oldest first.
	Interventions []Intervention `json:"interventions,omitempty"`
}
