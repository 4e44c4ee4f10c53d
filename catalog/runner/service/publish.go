package service

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
)

// publish describes the entries. The version changes whenever the description does.
func publish(entries []*catalog.Entry) (workflows []wire.Workflow, version string, err error) {
	for _, entry := range entries {
		workflow := wire.Workflow{
			Name: entry.Name, Queue: entry.Queue, Summary: entry.Summary, HeartbeatSeconds: entry.Heartbeat.Seconds(),
			Signals: entry.SignalNames(), Arguments: entry.Arguments.Schema, SignalPayloads: map[string]json.RawMessage{},
		}
		for _, step := range entry.Steps {
			if !step.Internal {
				workflow.Steps = append(workflow.Steps, step.Name)
			}
		}
		for _, signal := range entry.Signals {
			workflow.SignalPayloads[signal.Name] = signal.Payload.Schema
		}
		workflows = append(workflows, workflow)
	}
	encoded, err := json.Marshal(workflows)
	digest := sha256.Sum256(encoded)
	return workflows, hex.EncodeToString(digest[:6]), err
}

// withSteps folds a run's invocations into one line for each step, however often it waited or was retried.
// Bookkeeping shows only while it is not done, when it is what the run is held up by.
func (b *Backend) withSteps(run wire.Run) wire.Run {
	entry, err := b.entry(run.Workflow)
	if err != nil {
		return run
	}
	run = withChildren(run)
	run.NoRetry = NoRetry(run)
	var steps []wire.Step
	for _, invocation := range run.Steps {
		invocation.Name = entry.CurrentName(invocation.Name)
		at := slices.IndexFunc(steps, func(step wire.Step) bool { return step.Name == invocation.Name })
		switch {
		case invocation.Kind == "step" && at < 0:
			steps = append(steps, fold(wire.Step{Name: invocation.Name, Kind: invocation.Kind, StartedAt: invocation.StartedAt}, invocation))
		case invocation.Kind == "step":
			steps[at] = fold(steps[at], invocation)
		case at >= 0 && invocation.Error != nil: // a wait that a cancel ended
			steps[at] = fold(steps[at], invocation)
		}
	}
	// An engine leaves a large reply out, and with it the failure that it holds.
	if at := slices.IndexFunc(steps, func(step wire.Step) bool {
		return run.Status == wire.Failed && run.Error != nil && step.Name == run.Error.Step
	}); at >= 0 && steps[at].Status == wire.Completed {
		steps[at].Status, steps[at].Error = wire.Failed, run.Error
	}
	if run.Status.Ended() && run.Status != wire.Completed && run.Result == nil {
		run.Result = partialResult(run.Steps)
	}
	run.Steps = slices.DeleteFunc(steps, func(step wire.Step) bool {
		info, known := entry.Step(step.Name)
		return (!known || info.Internal) && (step.Status == wire.Completed || run.Status.Ended() && step.Status != wire.Failed)
	})
	return run
}

// partialResult is what a step answered with catalog.Partial, or nil.
func partialResult(invocations []wire.Step) json.RawMessage {
	for _, invocation := range slices.Backward(invocations) {
		var reply stepcall.Reply
		if json.Unmarshal(invocation.Result, &reply) == nil && reply.Partial {
			return reply.Value
		}
	}
	return nil
}

func fold(step, invocation wire.Step) wire.Step {
	if step.Attempts == 0 || step.Error != nil && invocation.Kind == "step" {
		step.Attempts++
	}
	step.Status, step.Error, step.EndedAt, step.Omitted = invocation.Status, invocation.Error, invocation.EndedAt, invocation.Omitted
	var reply stepcall.Reply
	if invocation.Status == wire.Completed && json.Unmarshal(invocation.Result, &reply) == nil {
		step.Result, step.Error = reply.Value, reply.Failure
	}
	switch {
	case reply.Again:
		step.Status, step.EndedAt, step.Error = wire.Running, time.Time{}, nil
	case reply.Wait != nil || reply.Retryable:
		step.Status, step.EndedAt = wire.Waiting, time.Time{}
	case step.Error != nil && step.Error.Code == catalog.CodeCancelled:
		step.Status = wire.Cancelled
	case step.Error != nil:
		step.Status = wire.Failed
	}
	return step
}
