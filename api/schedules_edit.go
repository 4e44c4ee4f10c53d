package api

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/datalayer/datalayer-durable/api/internal/params"
	"github.com/datalayer/datalayer-durable/api/wire"
)

// ScheduleEditor lets an operator add and remove schedules. A Backend that doesn't implement it answers 501 there.
type ScheduleEditor interface {
	// CreateSchedule returns wire.ErrConflict if the name is in use.
	CreateSchedule(ctx context.Context, req NewSchedule) error
	// DeleteSchedule leaves the schedule's runs as they are.
	DeleteSchedule(ctx context.Context, name string) error
}

// NewSchedule asks for a schedule. Workflow, Queue and Arguments are as in a [StartRequest], and the others as in a durable.Schedule.
type NewSchedule struct {
	Origin
	Name, Cron, TimeZone, Overlap, CatchUp string
	Workflow, Queue                        string
	Arguments                              json.RawMessage
}

func (s *Server) createSchedule(r *request) error {
	b := r.body()
	req := NewSchedule{
		Origin: r.origin, Name: b.text("name", params.RequireName), Cron: b.text("cron", params.RequireName), TimeZone: b.text("time_zone", params.CheckName),
		Overlap: normalise(b.text("overlap", params.CheckName)), CatchUp: normalise(b.text("catch_up", params.CheckName)),
		Workflow: b.text("workflow", params.RequireName), Queue: b.text("queue", params.CheckName), Arguments: b.payload("arguments", "{}"),
	}
	b.refuseUnknown("the optional ones are arguments, queue, time_zone, overlap and catch_up")
	if err := cmp.Or(r.caller.need(ScopeStart), b.done()); err != nil {
		return err
	}
	return replyIfAble(s, r, "create a schedule", func(ctx context.Context, editor ScheduleEditor) (wire.Ack, error) {
		return wire.Ack{OK: true}, editor.CreateSchedule(ctx, req)
	})
}

func (s *Server) deleteSchedule(r *request) error {
	return replyIfAble(s, r, "delete a schedule", func(ctx context.Context, editor ScheduleEditor) (wire.Ack, error) {
		return wire.Ack{OK: true}, editor.DeleteSchedule(ctx, r.written.path["name"])
	})
}
