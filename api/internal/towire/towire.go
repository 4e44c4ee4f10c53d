// Package towire puts the library's account of a run into the API's form.
package towire

import (
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
)

// Summary converts a run as a list shows it.
func Summary(s durable.Summary) wire.Run {
	run := wire.Run{
		UID: s.UID, TaskUID: s.UID, Workflow: s.Workflow, Queue: s.Queue, Status: s.Status, Error: s.Error,
		Paused: s.Paused, Unserved: s.Unserved, ApplicationVersion: s.Version, Executor: s.Executor,
		Parent: s.ParentUID, ForkedFrom: s.ForkedFrom, Previous: s.Previous, StartedBy: s.StartedBy, Labels: s.Labels, Key: s.Key,
		CreatedAt: s.CreatedAt.UTC(), UpdatedAt: s.UpdatedAt.UTC(), Deadline: s.Deadline.UTC(),
		Generations: Each(s.Retired, func(g durable.Generation) wire.Generation {
			return wire.Generation{Number: g.Number, ApplicationVersion: g.Version, Reason: g.Reason, RetiredBy: g.By, RetiredAt: g.RetiredAt.UTC()}
		}),
	}
	if s.Status.Ended() {
		run.EndedAt = run.UpdatedAt
	}
	if s.Cancel != nil {
		run.Cancel = &wire.Cancellation{
			Reason: s.Cancel.Reason, RequestedBy: s.Cancel.By, RequestedAt: s.Cancel.At.UTC(),
			Terminated: s.Cancel.Terminated, Expired: s.Cancel.Expired, Skipped: s.Cancel.Skipped,
		}
	}
	if stall := s.Stalled; stall != nil {
		run.Stalled = &wire.Stall{
			Code: stall.Cause.Code, Message: stall.Cause.Message, Step: stall.Cause.Step, Details: stall.Cause.Details,
			ApplicationVersion: stall.Version, Since: stall.Since.UTC(), Acceptable: stall.Acceptable,
		}
	}
	return run
}

// Description converts a run in full.
func Description(d *durable.Description) wire.Run {
	run := Summary(d.Summary)
	run.Arguments, run.Result = d.Input, d.Result
	if d.Encrypted && d.Input == nil {
		run.ArgumentsOmitted = &wire.Omitted{Encrypted: true}
	}
	if d.Encrypted && d.Result == nil && d.Status == durable.Completed {
		run.ResultOmitted = &wire.Omitted{Encrypted: true}
	}
	run.Steps, run.StepsTruncated, run.WaitingOn = Each(d.Steps, Step), d.Earlier != 0, d.Conditions
	run.Signals = Each(d.Signals, func(s durable.SignalInfo) wire.Signal {
		return wire.Signal{Name: s.Name, Payload: s.Value, Omitted: s.Omitted, SentBy: s.By, SentAt: s.At.UTC(), Unread: s.Unread, Update: s.Update}
	})
	run.Interventions = Each(d.Interventions, Intervention)
	return run
}

// Intervention converts the note of one.
func Intervention(i durable.Intervention) wire.Intervention {
	return wire.Intervention{Action: i.Action, Reason: i.Reason, RequestedBy: i.By, RequestedAt: i.At.UTC(), Error: i.Error}
}

// Step converts one, with its earlier attempts.
func Step(s durable.StepInfo) wire.Step {
	step := wire.Step{
		Name: s.Name, Kind: string(s.Kind), Branch: s.Branch, Occurrence: s.Occurrence, Status: s.Status, Position: s.Position,
		Attempts: s.Attempts, Result: s.Result, Omitted: s.Omitted, Error: s.Error, StartedAt: s.StartedAt.UTC(), Earlier: Each(s.Earlier, Step),
	}
	if s.Status.Ended() {
		step.EndedAt = s.UpdatedAt.UTC()
	}
	return step
}

// Each converts every item. It is nil if there is none.
func Each[In, Out any](items []In, convert func(In) Out) (converted []Out) {
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}
