// Package evals is EvalRunWorkflow: one run of a benchmark against an agentspec, a model or a team.
//
// The task records in Solr are the truth of how far a run has got. A worker that takes over reads them, skips the
// tasks that have ended, and grades those that were answered.
package evals

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// The workflow's name and queue.
const (
	Name  = "EvalRunWorkflow"
	Queue = "evals"
)

// Codes that a run can fail with.
const (
	CodeBadDefinition  = "DEFINITION_INVALID"
	CodeInfrastructure = "INFRASTRUCTURE_FAILED"
	CodeAlreadyEnded   = "RUN_ALREADY_ENDED"
)

const scope = "datalayer-durable/evals"

// The steps whose values later steps read.
var (
	stepDefinition = catalog.StepValue[definition]{Step: "resolve_definition"}
	stepPool       = catalog.StepValue[pool]{Step: "launch_pool"}
	stepCases      = catalog.StepValue[tally]{Step: "run_cases"}
)

// longRetry rides out a minute or two without a service, while the pool is being paid for.
var longRetry = catalog.Retry{Attempts: 9}

// Arguments name the run. Whatever is left out is read from ai-agents.
type Arguments struct {
	UserUID        string `json:"user_uid" jsonschema:"the person whom the run acts as"`
	AccountUID     string `json:"account_uid,omitempty"`
	RunUID         string `json:"run_uid,omitempty" jsonschema:"the task uid by default"`
	LaunchUID      string `json:"launch_uid,omitempty"`
	ExperimentUID  string `json:"experiment_uid,omitempty"`
	EvalsetUID     string `json:"evalset_uid,omitempty"`
	EvalsetVersion int    `json:"evalset_version,omitempty"`
	RunMode        string `json:"run_mode,omitempty"`
	Config         Config `json:"config,omitzero" unused:"git"`
	Traceparent    string `json:"traceparent,omitempty"`

	UsageAccountUID string `json:"usage_account_uid,omitempty" jsonschema:"the account that spans are filed under"`

	// The same ids, as ai-agents' API spells them.
	RunID        string `json:"run_id,omitempty"`
	LaunchID     string `json:"launch_id,omitempty"`
	ExperimentID string `json:"experiment_id,omitempty"`
	EvalsetID    string `json:"evalset_id,omitempty"`
}

// Validate folds the two spellings of each id into one.
func (a *Arguments) Validate() error {
	if a.EvalsetVersion < 0 {
		return catalog.BadField("evalset_version", "must not be negative")
	}
	fold := func(name string, uid, id *string) error {
		if *uid != "" && *id != "" && *uid != *id {
			return catalog.BadField(name+"_id", "differs from %s_uid", name)
		}
		*uid, *id = cmp.Or(*uid, *id), ""
		return nil
	}
	return cmp.Or(
		fold("run", &a.RunUID, &a.RunID), fold("launch", &a.LaunchUID, &a.LaunchID),
		fold("experiment", &a.ExperimentUID, &a.ExperimentID), fold("evalset", &a.EvalsetUID, &a.EvalsetID),
		a.Config.check(),
	)
}

// Workflow is the catalog entry.
func Workflow(p *platform.Platform) *catalog.Entry {
	step := func(run func(*evaluation, context.Context) (catalog.Answer, error)) catalog.StepFunc[Arguments] {
		return func(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
			e, err := newEvaluation(p, call, args)
			if err != nil {
				return catalog.Fail(err)
			}
			return run(e, ctx)
		}
	}
	return catalog.Workflow[Arguments]{
		Name: Name, Queue: Queue, Heartbeat: 30 * time.Second, AwaitsChildren: true,
		Summary: "One run of a benchmark, on a pool of sandboxes, a model or a team.",
		Ready: func(Arguments) error {
			return catalog.AllMissing(p.Solr.Require("recording a benchmark run"), p.AIAgents.Require("reading a benchmark"))
		},
		Steps: []catalog.Step[Arguments]{
			{Name: "mint_eval_credential", Run: step((*evaluation).mintCredential), Retry: longRetry},
			{Name: stepDefinition.Step, Run: step((*evaluation).resolveDefinition), Retry: longRetry},
			{Name: stepPool.Step, Run: step((*evaluation).launchPool), Retry: longRetry},
			{Name: stepCases.Step, Run: step((*evaluation).runCases), Retry: longRetry},
			{Name: "aggregate", Run: step((*evaluation).aggregate)},
			{Name: "release_pool", Run: step((*evaluation).releasePool), When: catalog.Always},
			{Name: "project_run", Run: step((*evaluation).projectRun), When: catalog.Ending, AfterTermination: true},
		},
	}.Entry()
}

// evaluation is one call of a step, with what every step needs.
type evaluation struct {
	*catalog.Call
	// definition holds only what the arguments say until resolve_definition has answered.
	definition
	p     *platform.Platform
	actor platform.Actor
	as    rest.Auth
}

func newEvaluation(p *platform.Platform, call *catalog.Call, args Arguments) (e *evaluation, err error) {
	e = &evaluation{Call: call, p: p, actor: platform.Actor{RunUID: call.UID, UserUID: args.UserUID}}
	e.as = p.As(e.actor)
	e.definition = definition{
		RunUID: cmp.Or(args.RunUID, call.UID), AccountUID: args.AccountUID, LaunchUID: args.LaunchUID,
		ExperimentUID: args.ExperimentUID, EvalsetUID: args.EvalsetUID, EvalsetVersion: args.EvalsetVersion,
		RunMode: args.RunMode, Config: args.Config, QueuedAt: call.StartedAt,
	}
	if stepDefinition.Answered(call) {
		e.definition, err = stepDefinition.Get(call)
	}
	return e, err
}

// mintCredential fails early for a person whom IAM refuses. The key stays in this process's cache.
func (e *evaluation) mintCredential(ctx context.Context) (catalog.Answer, error) {
	_, err := e.as(ctx, "")
	return catalog.Answer{}, err
}

// isOutage reports whether err says nothing of the task at hand: the step is ending, or IAM gave no key.
func isOutage(ctx context.Context, err error) bool {
	_, noCredential := errors.AsType[*rest.CredentialError](err)
	return err != nil && (ctx.Err() != nil || noCredential)
}
