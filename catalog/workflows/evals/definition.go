package evals

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/evals/evalset"
	"github.com/datalayer/datalayer-durable/catalog/workflows/evals/grading"
)

// maxCases keeps a run's graded rows within what a step may answer.
const maxCases = 5000

// definition is what a run is to do. The cases' content stays out of it, and so out of the run's history: a
// pinned version never changes, and is read again where it is needed.
type definition struct {
	RunUID         string    `json:"run_uid"`
	LaunchUID      string    `json:"launch_uid"`
	ExperimentUID  string    `json:"experiment_uid"`
	EvalsetUID     string    `json:"evalset_uid"`
	EvalsetVersion int       `json:"evalset_version"`
	EvalsetName    string    `json:"evalset_name"`
	AccountUID     string    `json:"account_uid"`
	OwnerUID       string    `json:"owner_uid"`
	RunMode        string    `json:"run_mode"`
	QueuedAt       time.Time `json:"queued_at"`

	Subject           subject             `json:"subject"`
	Config            Config              `json:"config"`
	Dataset           evalset.Dataset     `json:"dataset"`
	Preamble          string              `json:"preamble"`
	Cases             []caseLabel         `json:"cases"`
	EvalsetEvaluators []grading.Evaluator `json:"evalset_evaluators"`
	ReportEvaluators  []grading.Evaluator `json:"report_evaluators"`

	// SpaceUID is where evidence goes. When it is empty, NoEvidence says why.
	SpaceUID   string `json:"space_uid"`
	NoEvidence string `json:"no_evidence,omitempty"`
}

func (e *evaluation) resolveDefinition(ctx context.Context) (catalog.Answer, error) {
	for _, resolve := range []func(context.Context) error{e.resolveRun, e.resolveSubject, e.resolveEvalset, e.resolveSpace} {
		if err := resolve(ctx); err != nil {
			return catalog.Fail(err)
		}
	}
	return stepDefinition.Done(e.definition)
}

// resolveRun fills what the arguments left open from the run, then from its launch.
func (e *evaluation) resolveRun(ctx context.Context) error {
	run, err := read[runRecord](ctx, e, "run", "/runs/%s", e.RunUID)
	if err != nil {
		return err
	}
	e.LaunchUID, e.ExperimentUID = cmp.Or(e.LaunchUID, run.LaunchID), cmp.Or(e.ExperimentUID, run.ExperimentID)
	e.EvalsetUID, e.EvalsetVersion = cmp.Or(e.EvalsetUID, run.EvalsetID), cmp.Or(e.EvalsetVersion, run.EvalsetVersion)
	if !run.CreatedAt.IsZero() {
		e.QueuedAt = run.CreatedAt.Time
	}
	var launch launchRecord
	if e.LaunchUID != "" {
		if launch, err = read[launchRecord](ctx, e, "launch", "/launches/%s", e.LaunchUID); err != nil {
			return err
		}
	}
	e.AccountUID, e.RunMode = cmp.Or(e.AccountUID, launch.AccountUID), cmp.Or(e.RunMode, launch.RunMode)
	e.OwnerUID = cmp.Or(run.OwnerUID, e.AccountUID, e.actor.UserUID)
	e.Config = e.Config.or(run.Compute).or(launch.Config).or(defaultConfig)
	// ai-agents may have capped the budget that was asked for.
	e.Config.Budget = cmp.Or(run.BudgetLimit, launch.BudgetLimit, e.Config.Budget)
	return e.Config.check()
}

func (e *evaluation) resolveSubject(ctx context.Context) error {
	experiment, err := read[experimentRecord](ctx, e, "experiment", "/experiments/%s", e.ExperimentUID)
	if err != nil {
		return err
	}
	e.Subject, e.EvalsetUID = experiment.subject(), cmp.Or(e.EvalsetUID, experiment.EvalsetID)
	switch {
	case e.Subject.Ref == "":
		return catalog.Refusal(CodeBadDefinition, "experiment %s names no subject", e.ExperimentUID)
	case e.Subject.Kind == kindAgentspec:
		return e.p.Runtimes.Require("evaluating an agentspec")
	case e.Subject.Kind == kindModel:
		return e.p.AIInference.Require("evaluating a model")
	case e.Subject.Kind == kindTeam:
		return nil
	default:
		return catalog.Refusal(CodeBadDefinition, "a subject is an agentspec, a model or a team, not %q", e.Subject.Kind)
	}
}

func (e *evaluation) resolveEvalset(ctx context.Context) error {
	if e.EvalsetVersion == 0 {
		return catalog.Refusal(CodeBadDefinition, "run %s pins no evalset_version", e.RunUID)
	}
	latest, err := read[evalset.Evalset](ctx, e, "evalset", "/evalsets/%s", e.EvalsetUID)
	if err != nil {
		return err
	}
	e.EvalsetName, e.Dataset, e.Preamble = cmp.Or(latest.Name, e.EvalsetUID), latest.Dataset, latest.Metadata.Preamble
	if e.Subject.Kind == kindAgentspec && e.Dataset.SourceUID != "" {
		if err := e.p.Contents.Require("mounting the benchmark's dataset"); err != nil {
			return err
		}
	}
	pinned, err := e.pinnedVersion(ctx)
	if err != nil {
		return err
	}
	if len(pinned.Cases) == 0 || len(pinned.Cases) > maxCases {
		return catalog.Refusal(CodeBadDefinition, "the evalset has %d cases, and a run takes 1 to %d", len(pinned.Cases), maxCases)
	}
	e.EvalsetEvaluators, e.ReportEvaluators = pinned.EvalsetEvaluators, pinned.ReportEvaluators
	for _, c := range pinned.Cases {
		e.Cases = append(e.Cases, labelOf(c))
	}
	return nil
}

func (e *evaluation) pinnedVersion(ctx context.Context) (evalset.Content, error) {
	pinned, err := read[evalset.Content](ctx, e, "version", "/evalsets/%s/versions/%s", e.EvalsetUID, strconv.Itoa(e.EvalsetVersion))
	if rest.IsNotFound(err) {
		// A version may get a record of its own only once it is replaced.
		var current evalset.Evalset
		current, err = read[evalset.Evalset](ctx, e, "evalset", "/evalsets/%s", e.EvalsetUID)
		if pinned = current.Content; err == nil && current.Version != e.EvalsetVersion {
			err = catalog.Refusal(CodeBadDefinition, "version %d of evalset %s is no longer kept", e.EvalsetVersion, e.EvalsetUID)
		}
	}
	if err == nil {
		if pinned.Cases, err = evalset.Named(pinned.Cases); err != nil {
			err = catalog.Refusal(CodeBadDefinition, "%v", err)
		}
	}
	return pinned, err
}

// resolveSpace lets the run go on without evidence when Spacer is not there to be had.
func (e *evaluation) resolveSpace(ctx context.Context) (err error) {
	if !e.p.Spacer.Configured() {
		e.NoEvidence = e.p.Spacer.Setting + " is not set"
		return nil
	}
	e.SpaceUID, err = e.p.Spacer.Space(ctx, e.as, "benchmarks", e.AccountUID)
	if err != nil && !isOutage(ctx, err) && (catalog.IsFinal(err) || e.Attempt >= 3) {
		e.NoEvidence, err = err.Error(), nil
	}
	return err
}
