package workflows

import (
	"encoding/json"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/check"
	"github.com/datalayer/datalayer-durable/catalog/workflows/agent"
	"github.com/datalayer/datalayer-durable/catalog/workflows/approval"
	"github.com/datalayer/datalayer-durable/catalog/workflows/contents"
	"github.com/datalayer/datalayer-durable/catalog/workflows/environments"
	"github.com/datalayer/datalayer-durable/catalog/workflows/evals"
	"github.com/datalayer/datalayer-durable/catalog/workflows/notebook"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/sandbox"
	"github.com/datalayer/datalayer-durable/catalog/workflows/tasks"
)

// CheckTargets is what package check has to try for the workflows.
func (s Settings) CheckTargets() check.Targets {
	executions := orchestrated[execution.Execution]("objective", "")
	executions.Copies["root"], executions.Copies["parent"], executions.Copies["status"] = "rootExecutionId", "parentExecutionId", "status"
	executions.Needs = append(executions.Needs, "root")
	return check.Targets{OrchestrationCollection: s.Orchestration.Collection, Builder: s.Environments.Builder, Layouts: map[string]check.Layout{
		"tasks": {
			Needs: []string{"uid", "status"}, JSON: []string{"outputs"},
			Statuses: []string{tasks.Working, tasks.InputRequired, "completed", "failed", "cancelled"},
		},
		"eval_runs":     {Needs: []string{"uid", "status"}, Statuses: evals.Statuses(), JSON: []string{"progress", "metrics", "summary"}},
		"eval_launches": {Needs: []string{"uid", "status"}, Statuses: evals.Statuses(), JSON: []string{"progress"}},
		"eval_tasks": {
			Needs: []string{"run_uid", "case_uid", "status"}, Statuses: evals.Statuses(), JSON: []string{"trajectory", "verdicts", "usage"},
			IDParts: map[string]string{"run": "run_uid", "case": "case_uid"},
		},
		"orchestration_executions":       executions,
		"orchestration_attempts":         orchestrated[execution.Attempt]("number", "number"),
		"orchestration_events":           orchestrated[execution.Event]("eventId", "sequence"),
		"orchestration_acknowledgements": orchestrated[execution.Acknowledgement]("acknowledgedAt", ""),
		"orchestration_artifacts":        artifacts(),
		"orchestration_claims":           {Ours: true},
	}}
}

// orchestrated is the layout of records whose payload is a T, with the key mark, and its number under the key sequence.
func orchestrated[T any](mark, sequence string) check.Layout {
	return check.Layout{
		Needs: []string{"account", "payload"}, Mark: mark, IDParts: map[string]string{"account": "account", "execution": "execution"},
		Copies: map[string]string{"execution": "executionId", "root": "rootExecutionId", "sequence": sequence},
		Decode: func(payload []byte) error { return json.Unmarshal(payload, new(T)) },
	}
}

// An artifact's payload does not name its execution, so only the field does.
func artifacts() check.Layout {
	layout := orchestrated[execution.Artifact]("artifactId", "")
	layout.Copies, layout.Needs = nil, append(layout.Needs, "execution")
	return layout
}

// lacking gives, by workflow, an error for each missing setting without which it does only part of its work.
func lacking(p *platform.Platform) map[string][]error {
	person := p.IAM.RequireKey("acting as the run's person")
	return map[string][]error{
		notebook.Name:       {person, p.Spacer.Require("writing outputs")},
		sandbox.Name:        {person},
		approval.Name:       {person, p.AIAgents.Require("asking the person")},
		contents.Name:       {p.Contents.Require("reading the work"), catalog.RequireSetting(p.Contents.Key, "DATALAYER_CONTENTS_API_KEY", "reading the work")},
		agent.Name:          {person},
		agent.ScheduledName: {person, p.Spacer.Require("reading the notebook"), p.Scheduler.Require("reporting the outcome")},
		evals.Name: {
			person, p.Runtimes.Require("evaluating an agentspec"), p.AIInference.Require("a model or a judge"),
			p.Spacer.Require("evidence notebooks"), p.Contents.Require("mounting a dataset"),
		},
		orchestration.Name: {
			person, p.Runtimes.Require("launching workers"), p.Spacer.Require("writing artifacts"), p.AIAgents.Require("teams and approvals"),
		},
		environments.BuildName:     {person, environments.RequireSecrets(p)},
		environments.RetentionName: {environments.RequireSecrets(p)},
	}
}

// CheckSettings names, for each workflow, every setting without which it is refused or does only part of its work.
func (c *Catalog) CheckSettings() (findings []check.Finding) {
	for _, entry := range c.Entries {
		finding := check.Finding{Subject: "settings of " + entry.Name, Verdict: check.OK, Detail: "it has all that it uses"}
		if refusal, ok := catalog.AsRefusal(entry.Ready(nil)); ok {
			finding.Verdict, finding.Detail = check.Unset, "every start is refused: "+refusal.Message
		} else if entry.Lacks != nil {
			finding.Verdict, finding.Detail = check.Unset, catalog.FailureOf(entry.Lacks).Message
		}
		findings = append(findings, finding)
	}
	return findings
}
