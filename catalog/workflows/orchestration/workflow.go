// Package orchestration is OrchestrationWorkflow: one attempt at an execution
// that ai-agents accepted, delegated to a worker over A2A or ACP.
//
// The execution store is the truth. Every step reads where things stand from
// there, so any step can be repeated in any process, and a signal only says
// that there is something new to read.
package orchestration

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/store"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/team"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
)

// The workflow's name and queue.
const (
	Name  = "OrchestrationWorkflow"
	Queue = "orchestration"
)

const teamsSetting = "DATALAYER_DURABLE_TEAMS_DIR"

// Settings configures the workflow.
type Settings struct {
	// Collection replaces the Solr collection that the mapping names.
	Collection string `env:"DATALAYER_SOLR_ORCHESTRATION_COLLECTION"`
	// TeamsDir is a folder of team definitions, read once at startup.
	TeamsDir string `env:"DATALAYER_DURABLE_TEAMS_DIR"`
	// WorkerEnvironment is what launched workers run in. The default is ai-agents-env.
	WorkerEnvironment string `env:"DATALAYER_DURABLE_WORKER_ENVIRONMENT"`
	// WorkerLifetime is how long a launched worker lives when its execution has no deadline. The default is an hour.
	WorkerLifetime catalog.Seconds `env:"DATALAYER_DURABLE_WORKER_LIFETIME"`
	// WorkerNetworks lists the networks, beside the public internet, in which a caller may name a worker.
	WorkerNetworks string `env:"DATALAYER_DURABLE_WORKER_NETWORKS"`
}

// Arguments starts a run. The number of the attempt is in the run's uid: see [RunUID].
type Arguments struct {
	ExecutionID string `json:"execution_id" alias:"executionId" jsonschema:"the execution that ai-agents stored"`
	AccountUID  string `json:"account_uid" alias:"accountUid" jsonschema:"the account that the execution belongs to"`
	UserUID     string `json:"user_uid" jsonschema:"the person that the run acts for"`
	Traceparent string `json:"traceparent,omitempty" jsonschema:"the W3C context of the execution's trace"`

	UsageAccountUID string `json:"usage_account_uid,omitempty" jsonschema:"the account that spans are filed under"`
}

// maxExecutionID leaves room in a run's uid for what is put around it.
const maxExecutionID = 200

// Validate refuses an id from which no uid could be made.
func (a *Arguments) Validate() error {
	if len(a.ExecutionID) > maxExecutionID {
		return catalog.BadField("execution_id", "must be at most %d bytes", maxExecutionID)
	}
	return nil
}

// Workflow is the catalog entry, with what its steps need.
type Workflow struct {
	platform *platform.Platform
	settings Settings
	store    *store.Store
	teams    team.Catalog
	// outside reaches the workers that callers name.
	outside *rest.Client
	// process names this process in the claims it makes.
	process string
}

// New checks the settings and reads the teams.
func New(p *platform.Platform, settings Settings) (*Workflow, error) {
	settings.WorkerEnvironment = cmp.Or(strings.TrimSpace(settings.WorkerEnvironment), "ai-agents-env")
	settings.WorkerLifetime = cmp.Or(settings.WorkerLifetime, 3600)
	settings.TeamsDir = strings.TrimSpace(settings.TeamsDir)
	w := &Workflow{platform: p, settings: settings, store: store.New(p.Solr, strings.TrimSpace(settings.Collection)), process: uuid.NewString()}
	allowed, err := worker.ParseNetworks(settings.WorkerNetworks)
	if err != nil {
		return nil, err
	}
	w.outside = rest.NewRestrictedClient(p.HTTP.Timeout, allowed.Check)
	if settings.TeamsDir != "" {
		if w.teams, err = team.Load(os.DirFS(settings.TeamsDir)); err != nil {
			return nil, fmt.Errorf("%s (%s): %w", teamsSetting, settings.TeamsDir, err)
		}
	}
	return w, nil
}

// commands are the names of the signals.
var commands = []string{
	execution.CommandDelegate, execution.CommandSteer, execution.CommandPause, execution.CommandResume,
	execution.CommandCancel, execution.CommandCheckpoint, execution.CommandCollect, execution.CommandTerminate,
}

// The steps whose values later steps read.
var (
	stepResolveWorker = catalog.StepValue[resolution]{Step: "resolve_worker"}
	stepRunTeam       = catalog.StepValue[placement]{Step: "run_team_members"}
	stepDispatch      = catalog.StepValue[watchResult]{Step: "dispatch"}
	stepMonitor       = catalog.StepValue[watchResult]{Step: "monitor"}
)

// Entry returns the catalog's entry.
func (w *Workflow) Entry() *catalog.Entry {
	var signals []catalog.AnySignal
	for _, command := range commands {
		signals = append(signals, catalog.Signal[json.RawMessage]{Name: command, Summary: "Wakes the run, which reads the command from the execution store."})
	}
	// Before anything is sent, an outage of some minutes fails the execution. Afterwards a worker is at work, and it is waited out.
	before, after := catalog.Retry{Attempts: 15}, catalog.Retry{Attempts: catalog.Forever}
	return catalog.Workflow[Arguments]{
		Name: Name, Queue: Queue, Heartbeat: 30 * time.Second, Signals: signals,
		Summary: "One attempt at an execution, delegated to a worker over A2A or ACP.",
		Ready:   func(Arguments) error { return w.platform.Solr.Require("keeping executions") },
		Steps: []catalog.Step[Arguments]{
			{Name: "mint_execution_credential", Run: w.preparing((*attempt).mintCredential), Retry: before},
			{Name: "reserve_credits", Run: w.preparing((*attempt).reserveCredits), Retry: before},
			{Name: "authorize_context", Run: w.preparing((*attempt).authorizeContext), Retry: before},
			{Name: stepResolveWorker.Step, Run: w.preparing((*attempt).resolveWorker), Retry: before},
			{Name: stepRunTeam.Step, Run: w.preparing((*attempt).runTeamMembers), Retry: before},
			{Name: "claim_dispatch", Run: w.preparing((*attempt).claimDispatch), Retry: before},
			{Name: stepDispatch.Step, Run: w.step((*attempt).dispatch), Retry: after},
			{Name: "await_acceptance", Run: w.step((*attempt).awaitAcceptance), Retry: after},
			{Name: stepMonitor.Step, Run: w.step((*attempt).monitor), Retry: after},
			{Name: "checkpoint", Run: w.step((*attempt).checkpoint), Retry: after},
			{Name: "reconcile", Run: w.step((*attempt).reconcile), Retry: after},
			{Name: "commit_artifacts", Run: w.closing((*attempt).commitArtifacts), When: catalog.Always},
			{Name: "record_failure", Run: w.closing((*attempt).recordFailure), When: catalog.OnFailure, Internal: true, AfterTermination: true},
			{Name: "release", Run: w.closing((*attempt).release), When: catalog.Ending},
			{Name: "project_execution", Run: w.closing((*attempt).project), When: catalog.Ending, AfterTermination: true},
		},
	}.Entry()
}
