package api

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine"
)

var statusOfCode = map[string]int{
	durable.ErrNotFound.Code:     http.StatusNotFound,
	durable.ErrEnded.Code:        http.StatusConflict,
	durable.ErrConflict.Code:     http.StatusConflict,
	durable.ErrSignalClosed.Code: http.StatusConflict,
	durable.ErrUIDTaken.Code:     http.StatusConflict,
	durable.ErrTooLarge.Code:     http.StatusRequestEntityTooLarge,
	durable.ErrInvalid.Code:      http.StatusUnprocessableEntity,
	durable.ErrUnavailable.Code:  http.StatusServiceUnavailable,
}

func libraryRefusal(err error) (*wire.Refusal, bool) {
	failure, ok := errors.AsType[*durable.Error](err)
	if !ok || statusOfCode[failure.Code] == 0 {
		return nil, false
	}
	return &wire.Refusal{Status: statusOfCode[failure.Code], Detail: failure.Error()}, true
}

func wireSummary(s durable.Summary) wire.Run {
	run := wire.Run{
		UID: s.UID, TaskUID: s.UID, Workflow: s.Workflow, Queue: s.Queue, Status: wire.Status(s.Status), Error: wireError(s.Error),
		Paused: s.Paused, Unserved: s.Unserved, ApplicationVersion: s.Version, Executor: s.Executor,
		Parent: s.ParentUID, ForkedFrom: s.ForkedFrom, StartedBy: s.StartedBy, Labels: s.Labels,
		CreatedAt: s.CreatedAt.UTC(), UpdatedAt: s.UpdatedAt.UTC(), Deadline: s.Deadline.UTC(),
		Generations: mapped(s.Retired, func(g durable.Generation) wire.Generation {
			return wire.Generation{Number: g.Number, ApplicationVersion: g.Version, Reason: g.Reason, RetiredBy: g.By, RetiredAt: g.RetiredAt.UTC()}
		}),
	}
	if s.Status.Ended() {
		run.EndedAt = run.UpdatedAt
	}
	if s.Cancel != nil {
		run.Cancel = &wire.Cancellation{Reason: s.Cancel.Reason, RequestedBy: s.Cancel.By, RequestedAt: s.Cancel.At.UTC()}
	}
	return run
}

func wireDescription(d *durable.Description) wire.Run {
	run := wireSummary(d.Summary)
	run.Arguments, run.Result = d.Input, d.Result
	run.Steps, run.StepsTruncated, run.WaitingOn = mapped(d.Steps, wireStep), d.Earlier != 0, wireConditions(d)
	run.Signals = mapped(d.Signals, func(s durable.SignalInfo) wire.Signal {
		return wire.Signal{Name: s.Name, Payload: s.Value, SentBy: s.By, SentAt: s.At.UTC()}
	})
	return run
}

func wireStep(s durable.StepInfo) wire.Step {
	step := wire.Step{
		Name: s.Name, Kind: string(s.Kind), Branch: s.Branch, Occurrence: s.Occurrence, Status: wire.Status(s.Status),
		Attempts: s.Attempts, Result: s.Result, Error: wireError(s.Error), StartedAt: s.StartedAt.UTC(),
	}
	if s.Status.Ended() {
		step.EndedAt = s.UpdatedAt.UTC()
	}
	return step
}

func wireConditions(d *durable.Description) []wire.Condition {
	conditions := mapped(d.WaitingOn, func(topic string) wire.Condition {
		kind, name, _ := strings.Cut(topic, ":")
		if kind == wire.OnChild {
			name = childUID(d.Steps, name)
		}
		return wire.Condition{Kind: kind, Name: name}
	})
	if !d.WakeAt.IsZero() {
		conditions = append(conditions, wire.Condition{Kind: wire.OnTimer, Until: d.WakeAt.UTC()})
	}
	return conditions
}

// childUID finds the uid for a child's private id. It is empty if the child's start is not among the steps.
func childUID(steps []durable.StepInfo, id string) string {
	for _, step := range steps {
		var child engine.Started
		if step.Kind == durabletype.KindChild && json.Unmarshal(step.Result, &child) == nil && child.ID.String() == id {
			return child.UID
		}
	}
	return ""
}

func wireError(failure *durable.Error) *wire.Error { return (*wire.Error)(failure) }

func mapped[In, Out any](items []In, convert func(In) Out) (converted []Out) {
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
