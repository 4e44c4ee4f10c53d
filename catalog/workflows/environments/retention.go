package environments

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/workflows/environments/builder"
)

// RetentionArguments only label a sweep: Runtimes knows its own plane, and chooses the artifacts.
type RetentionArguments struct {
	Plane       string `json:"plane,omitempty"`
	Date        string `json:"date,omitempty"`
	Traceparent string `json:"traceparent,omitempty"`

	UsageAccountUID string `json:"usage_account_uid,omitempty" jsonschema:"the account that spans are filed under"`
}

// RetentionResult is what a sweep found and did. Artifacts are named by uid.
type RetentionResult struct {
	Reconciled Reconciled `json:"reconciled"`
	// DryRun means that deletion is not enabled, and WouldCollect lists what it would have deleted.
	DryRun       bool      `json:"dry_run"`
	WouldCollect []string  `json:"would_collect,omitempty"`
	Collected    []string  `json:"collected,omitempty"`
	Kept         []Problem `json:"kept,omitempty"`
	// UnreadableEnvironments are those that Runtimes offered nothing of, because it can't tell what is in use.
	UnreadableEnvironments json.RawMessage `json:"unreadableEnvironments,omitempty"`
}

// Reconciled compares the artifacts that the registry retains with what their providers hold.
type Reconciled struct {
	Present   int       `json:"present"`
	Drifted   []string  `json:"drifted,omitempty"`
	Unchecked []Problem `json:"unchecked,omitempty"`
}

// Problem is why nothing was done about an artifact.
type Problem struct {
	ArtifactUID string `json:"artifact_uid"`
	Reason      string `json:"reason"`
}

// The steps whose values later steps read.
var (
	stepReconcile  = catalog.StepValue[Reconciled]{Step: "reconcile"}
	stepCandidates = catalog.StepValue[artifactBatch]{Step: "retention_candidates"}
)

// RetentionWorkflow is EnvironmentsRetentionWorkflow.
func RetentionWorkflow(p *platform.Platform, settings Settings) *catalog.Entry {
	s := newSteps(p, settings)
	return catalog.Workflow[RetentionArguments]{
		Name: RetentionName, Queue: Queue, Heartbeat: heartbeat,
		Summary: "Checks that retained artifacts exist, and collects those that nothing reaches.",
		Ready:   func(RetentionArguments) error { return s.ready() },
		Steps: []catalog.Step[RetentionArguments]{
			{Name: stepReconcile.Step, Run: s.reconcile, Retry: longRetry},
			{Name: stepCandidates.Step, Run: s.candidates, Retry: longRetry},
			{Name: "collect_artifacts", Run: s.collect, Retry: longRetry},
		},
	}.Entry()
}

// reconcile only counts drift. Rebuilding is the owner's decision.
func (s steps) reconcile(ctx context.Context, call *catalog.Call, _ RetentionArguments) (catalog.Answer, error) {
	if err := s.installed(); err != nil {
		return catalog.Fail(err)
	}
	retained, err := s.registry.retained(ctx)
	if err != nil {
		return catalog.Fail(err)
	}
	var found Reconciled
	for _, a := range retained.Items {
		response, err := s.ask(ctx, a.request(builder.Exists), io.Discard)
		switch {
		case ctx.Err() != nil:
			return catalog.Fail(context.Cause(ctx))
		case err != nil:
			found.Unchecked = append(found.Unchecked, Problem{a.UID, err.Error()})
		case *response.Exists:
			found.Present++
		default:
			call.Log.Warn("a retained artifact is missing at its provider", "artifact_uid", a.UID, "variant", a.Variant)
			found.Drifted = append(found.Drifted, a.UID)
		}
	}
	return stepReconcile.Done(found)
}

func (s steps) candidates(ctx context.Context, _ *catalog.Call, _ RetentionArguments) (catalog.Answer, error) {
	batch, err := s.registry.collectable(ctx)
	if err != nil {
		return catalog.Fail(err)
	}
	for i := range batch.Items {
		batch.Items[i].ScanSummary = nil // large, and of no use here
	}
	return stepCandidates.Done(batch)
}

// sweep is the state of collect_artifacts.
type sweep struct {
	Result RetentionResult `json:"result"`
	// Done counts the candidates dealt with, and Deleted says that the next is gone but not yet marked.
	Done    int  `json:"done"`
	Deleted bool `json:"deleted,omitempty"`
}

func (s steps) collect(ctx context.Context, call *catalog.Call, _ RetentionArguments) (catalog.Answer, error) {
	state, err := catalog.StateOf[sweep](call)
	if err != nil {
		return catalog.Fail(err)
	}
	batch, err := stepCandidates.Get(call)
	if err != nil {
		return catalog.Fail(err)
	}
	if state.Result.Reconciled, err = stepReconcile.Get(call); err != nil {
		return catalog.Fail(err)
	}
	state.Result.DryRun, state.Result.UnreadableEnvironments = !s.deletes, batch.Unreadable
	if !s.deletes {
		for _, a := range batch.Items[state.Done:] {
			state.Result.WouldCollect = append(state.Result.WouldCollect, a.UID)
		}
		return catalog.Result(state.Result)
	}

	mayDelete, err := s.deletable(ctx)
	if err != nil {
		return catalog.Fail(err)
	}
	for _, a := range batch.Items[state.Done:] {
		if !state.Deleted {
			if err = mayDelete(a); err == nil {
				_, err = s.ask(ctx, a.request(builder.Delete), io.Discard)
			}
			if ctx.Err() != nil {
				return catalog.Fail(context.Cause(ctx))
			}
			state.Deleted = err == nil || failedWith(err, builder.CodeArtifactMissing)
		}
		// Marked only once deleted: an artifact left unmarked is offered again tomorrow.
		if state.Deleted {
			if err := call.Save(ctx, state); err != nil {
				return catalog.Fail(err)
			}
			if err = s.registry.markCollected(ctx, a.UID); err != nil && !catalog.IsFinal(err) {
				return catalog.Fail(err)
			}
		}
		if err == nil {
			state.Result.Collected = append(state.Result.Collected, a.UID)
		} else {
			call.Log.Warn("an artifact was not collected", "artifact_uid", a.UID, "error", err)
			state.Result.Kept = append(state.Result.Kept, Problem{a.UID, err.Error()})
		}
		state.Done, state.Deleted = state.Done+1, false
	}
	return catalog.Result(state.Result)
}

// deletable asks Runtimes again, since a sweep may resume long after it was given its candidates. It also
// protects an artifact that a cache hit shared with a version that is still retained.
func (s steps) deletable(ctx context.Context) (func(artifact) error, error) {
	offered, err := s.registry.collectable(ctx)
	if err != nil {
		return nil, err
	}
	retained, err := s.registry.retained(ctx)
	return func(a artifact) error {
		if !slices.ContainsFunc(offered.Items, func(other artifact) bool { return other.UID == a.UID }) {
			return errors.New("it is no longer a candidate")
		}
		if slices.ContainsFunc(retained.Items, func(other artifact) bool {
			return other.UID != a.UID && other.ImmutableReference == a.ImmutableReference
		}) {
			return errors.New("a retained artifact has the same reference")
		}
		return nil
	}, err
}
