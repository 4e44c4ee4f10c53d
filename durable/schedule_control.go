package durable

import (
	"context"
	"encoding/json"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/durable/internal/option"
	"github.com/datalayer/datalayer-durable/engine/schedules"
)

// Backfill is how far a schedule's backfill has come.
type Backfill = durabletype.Backfill

// Overlapping exempts the runs of a trigger or a backfill from the schedule's overlap policy:
// they wait for no other run, and no tick waits or is dropped for them.
func Overlapping() Option {
	return Option{"Overlapping", []option.Verb{option.ExtraRuns}, func(s *settings) { s.Overlapping = true }}
}

// PauseSchedule drops a schedule's ticks until it is resumed, whatever its CatchUp, and ends any backfill
// that is under way. Its runs go on. Storing the schedule again doesn't lift the pause.
func (c *Client) PauseSchedule(ctx context.Context, name string, options ...Option) error {
	call, err := scheduleCall(option.Repair, name, options)
	if err != nil {
		return err
	}
	return c.engine.Schedules().Pause(ctx, call)
}

// ResumeSchedule has a paused schedule go on from its next tick. [Client.BackfillSchedule] makes up for those that it dropped.
func (c *Client) ResumeSchedule(ctx context.Context, name string, options ...Option) error {
	call, err := scheduleCall(option.Repair, name, options)
	if err != nil {
		return err
	}
	return c.engine.Schedules().Resume(ctx, call)
}

// TriggerSchedule starts a run of a schedule now, even if that is paused. As with a start, a repeat with the same uid returns the
// same run, and an empty uid gets a fresh one. It refuses with [ErrConflict] while the schedule's previous run is open,
// unless the schedule allows overlaps or the call is [Overlapping].
func (c *Client) TriggerSchedule(ctx context.Context, name, uid string, options ...Option) (*Run[json.RawMessage], error) {
	call, err := scheduleCall(option.ExtraRuns, name, options)
	if err != nil {
		return nil, err
	}
	started, err := c.engine.TriggerSchedule(ctx, call, uid)
	return newRun[json.RawMessage](c, started, err)
}

// BackfillSchedule gives a run to each past tick from one time to another, both included, that has none, even if the schedule
// is paused. It returns once the request is stored. Workers then start the runs, oldest first, and one at a time
// unless the schedule allows overlaps or the call is [Overlapping].
//
// It refuses with [ErrInvalid] a range with no past tick or more than 10,000, and with [ErrConflict] while another backfill is under way.
func (c *Client) BackfillSchedule(ctx context.Context, name string, from, to time.Time, options ...Option) error {
	call, err := scheduleCall(option.ExtraRuns, name, options)
	if err != nil {
		return err
	}
	return c.engine.Schedules().Backfill(ctx, call, from, to)
}

func scheduleCall(v option.Verb, name string, options []Option) (schedules.Call, error) {
	s, err := gather(v, options)
	return schedules.Call{Name: name, By: s.By, Reason: s.Reason, Overlapping: s.Overlapping}, err
}
