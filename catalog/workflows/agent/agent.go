// Package agent is AgentRunWorkflow and ScheduledNotebookRunWorkflow: what a schedule fires. Each works as its
// person, on a sandbox that a child run holds.
package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/workflows/sandbox"
	"github.com/datalayer/datalayer-durable/catalog/workflows/tasks"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// The workflow's name, and the queue that it shares with the scheduled run.
const (
	Name  = "AgentRunWorkflow"
	Queue = "agent"
)

// CodeAgentFailed fails a run whose agent reported a failure.
const CodeAgentFailed = "AGENT_FAILED"

const (
	// defaultTimeout bounds an agent that has neither a timeout nor a credits limit.
	defaultTimeout catalog.Seconds = 60 * 60
	// watchTicks is how often the sandbox's run is looked at: a minute, at the usual tick.
	watchTicks = 30
)

// Arguments describe the agent's sandbox, which agent_spec_id makes an agent of.
type Arguments struct {
	Compute
	Timeout catalog.Seconds `json:"timeout,omitempty" jsonschema:"from the run's start; by default until credits_limit is spent, or one hour"`
}

func (a Arguments) timeout() catalog.Seconds {
	if a.CreditsLimit == 0 {
		return cmp.Or(a.Timeout, defaultTimeout)
	}
	return a.Timeout
}

func (a Arguments) compute() (Compute, catalog.Seconds) { return a.Compute, lifeFor(a.timeout()) }

func (a Arguments) deadline(run catalog.Run) time.Time { return run.Expiry(a.timeout()) }

// Report is the payload of [Done], and the run's result.
type Report struct {
	Status durabletype.Status `json:"status,omitempty" jsonschema:"completed, failed or cancelled; by default failed if there is an error"`
	Result json.RawMessage    `json:"result,omitempty"`
	Error  string             `json:"error,omitempty"`
}

var statuses = map[string]durabletype.Status{
	"completed": durabletype.Completed, "succeeded": durabletype.Completed, "success": durabletype.Completed, "ok": durabletype.Completed, "done": durabletype.Completed,
	"failed": durabletype.Failed, "error": durabletype.Failed, "cancelled": durabletype.Cancelled, "canceled": durabletype.Cancelled,
}

// Validate settles the status.
func (r *Report) Validate() error {
	status, known := statuses[strings.ToLower(string(r.Status))]
	switch {
	case known:
		r.Status = status
	case r.Status != "":
		return catalog.BadField("status", "must be completed, failed or cancelled")
	case r.Error != "":
		r.Status = durabletype.Failed
	default:
		r.Status = durabletype.Completed
	}
	return nil
}

// Done is ai-agents saying that the agent has ended.
var Done = catalog.Signal[Report]{Name: "agent_done", Summary: "The agent has ended.", Once: true}

// Workflow is the catalog entry.
func Workflow(p *platform.Platform) *catalog.Entry {
	compute := computeSteps[Arguments]{p}
	return tasks.Track(p, catalog.Workflow[Arguments]{
		Name: Name, Queue: Queue, Heartbeat: time.Minute,
		Summary:        "Holds a sandbox for an agent until ai-agents says that it has ended.",
		Signals:        []catalog.AnySignal{Done},
		Ready:          compute.ready,
		SignalDeadline: func(_ string, run catalog.Run, args Arguments) time.Time { return args.deadline(run) },
		Steps: []catalog.Step[Arguments]{
			{Name: "mint_run_credential", Run: compute.mint},
			{Name: stepLaunchCompute.Step, Run: compute.launch},
			{Name: "await_agent", Run: watcher{p.Settings.Tick}.await},
			{Name: "release_compute", Run: compute.release, When: catalog.Always},
		},
	}, tasks.Options[Arguments]{Learn: learnSandbox, Access: func(Arguments) (string, []platform.GrantDetail) { return "sandboxes:manage", nil }})
}

type watcher struct{ tick time.Duration }

func (w watcher) await(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	report, done, err := Done.Received(call)
	if err != nil {
		return catalog.Fail(err)
	}
	if done {
		return ending(report)
	}
	if call.Woke.Deadline {
		return catalog.Refuse(catalog.CodeTimeout, "the agent did not end by %s", args.deadline(call.Run).UTC().Format(time.RFC3339))
	}
	if call.Woke.Timer {
		child, err := call.Runs.Describe(ctx, computeUID(call))
		if err != nil {
			return catalog.Fail(err)
		}
		if child.Ended() {
			return catalog.Fail(childEnded(child, sandbox.CodeLost))
		}
	}
	return catalog.Await(catalog.Wait{
		Signals: []string{Done.Name}, Until: args.deadline(call.Run), For: watchTicks * w.tick, Reason: "The agent is working.",
	})
}

func ending(report Report) (catalog.Answer, error) {
	switch report.Status {
	case durabletype.Failed:
		return catalog.Refuse(CodeAgentFailed, "%s", cmp.Or(report.Error, "the agent failed"))
	case durabletype.Cancelled:
		return catalog.Refuse(catalog.CodeCancelled, "%s", cmp.Or(report.Error, "the agent was cancelled"))
	default:
		return catalog.Result(report)
	}
}
