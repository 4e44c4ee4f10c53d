package worker

import (
	"maps"
	"slices"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
)

// ExtensionURI names Datalayer's orchestration extension, which adds steering, pausing and resuming.
const ExtensionURI = "https://datalayer.ai/extensions/orchestration/v1"

// Operation is something that may be asked of a worker.
type Operation string

// The operations.
const (
	Delegate   Operation = "delegate"
	Steer      Operation = "steer"
	Pause      Operation = "pause"
	Resume     Operation = "resume"
	Cancel     Operation = "cancel"
	Checkpoint Operation = "checkpoint"
	Collect    Operation = "collect"
	Terminate  Operation = "terminate"
	Subscribe  Operation = "subscribe"
)

// Capabilities is the report that ai-agents reads to allow or refuse a command.
type Capabilities struct {
	Protocol         execution.Protocol     `json:"protocol"`
	Supported        []Operation            `json:"supported"`
	Unsupported      []Unsupported          `json:"unsupported"`
	Acknowledgements []execution.Milestone  `json:"acknowledgements"`
	Reductions       execution.List[string] `json:"reductions"`
	Extensions       execution.List[string] `json:"extensions"`
}

// Unsupported says why a worker can't do something.
type Unsupported struct {
	Operation Operation `json:"operation"`
	Reason    string    `json:"reason"`
}

// Describe reports on a worker, given what its protocol lacks beyond what both do, and why.
func Describe(protocol execution.Protocol, extended bool, lacks map[Operation]string, reductions ...string) Capabilities {
	reasons := map[Operation]string{
		Checkpoint: "a worker keeps a checkpoint when it pauses, not on request",
		Collect:    "artifacts are read from the execution store, not from the worker",
		Terminate:  "the protocol can stop work but can't release a worker",
	}
	maps.Copy(reasons, lacks)
	report := Capabilities{
		Protocol:         protocol,
		Acknowledgements: []execution.Milestone{execution.MilestoneReceived, execution.MilestoneStarted, execution.MilestoneCompleted},
		Reductions:       append(reductions, "No 'accepted' acknowledgement: the protocol can't say that a worker took responsibility."),
	}
	if extended {
		report.Extensions = []string{ExtensionURI}
		report.Acknowledgements = slices.Insert(report.Acknowledgements, 2, execution.MilestoneCheckpointed)
	} else {
		reasons[Pause] = "only a worker with the orchestration extension pauses"
		reasons[Resume] = "only a worker with the orchestration extension resumes from a checkpoint"
		report.Reductions = append(report.Reductions, "No 'checkpointed' acknowledgement: lost work starts over.")
	}
	for _, operation := range []Operation{Delegate, Steer, Pause, Resume, Cancel, Checkpoint, Collect, Terminate, Subscribe} {
		if reason, lacking := reasons[operation]; lacking {
			report.Unsupported = append(report.Unsupported, Unsupported{operation, reason})
		} else {
			report.Supported = append(report.Supported, operation)
		}
	}
	return report
}

// Extended reports whether the worker speaks the orchestration extension.
func (c Capabilities) Extended() bool { return slices.Contains(c.Extensions, ExtensionURI) }

// Refusal returns why the worker can't do operation, or nil if it can.
func (c Capabilities) Refusal(operation Operation) *execution.Error {
	for _, lacking := range c.Unsupported {
		if lacking.Operation == operation {
			return execution.Errorf(execution.UnsupportedOperation, "The worker can't %s: %s.", operation, lacking.Reason).From(Source(c.Protocol))
		}
	}
	return nil
}

// Source is the source of the errors that a protocol's adapter reports.
func Source(protocol execution.Protocol) execution.Text { return execution.Text("adapter:" + protocol) }
