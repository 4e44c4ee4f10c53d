package orchestration

import (
	"cmp"
	"context"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/lexical"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
)

// keep registers an output as an artifact, after writing it to Spacer unless that was done before.
func (a *attempt) keep(ctx context.Context, output worker.Output) error {
	e := a.execution()
	origin := execution.Provenance{
		ExecutionID: e.ID, AttemptID: a.id, AgentID: e.Agent.ID, ProducedAt: execution.Now(),
		ContentHash: execution.ContentHash(output.Body), TraceID: e.Trace.ID(),
	}
	for _, reference := range e.Context.References {
		origin.SourceReferences = append(origin.SourceReferences, reference.URI)
	}
	artifact := execution.Artifact{
		ID:   cmp.Or(output.ID, execution.DerivedID("art_", a.id, output.Name, string(origin.ContentHash))),
		Type: output.Type, Name: output.Name, MediaType: execution.Text(output.MediaType), SizeBytes: new(len(output.Body)),
		Provenance: []execution.Provenance{origin}, Summary: execution.Text(worker.Summary(output.Body)),
	}

	var err error
	if artifact.Reference, err = a.record.Reference(ctx, artifact.ID, origin.ContentHash); err != nil {
		return err
	}
	if artifact.Reference == "" && a.platform.Spacer.Configured() {
		if artifact.Reference, err = a.publish(ctx, artifact, output.Body); err != nil {
			a.call.Log.Warn("Spacer did not take an artifact, which keeps no reference", "artifact_id", artifact.ID, "error", err)
		}
	}
	return a.record.Register(ctx, a.number, artifact, output.Body)
}

// publish writes an artifact into the account's orchestration space, as the person, and returns its reference.
func (a *attempt) publish(ctx context.Context, artifact execution.Artifact, body string) (execution.Text, error) {
	e, hash := a.execution(), string(artifact.Provenance[0].ContentHash)
	space, err := a.platform.Spacer.Space(ctx, a.person, "orchestration", a.AccountUID)
	if err != nil {
		return "", err
	}
	item := platform.Item{
		SpaceUID: space, Name: artifact.Name, Content: []byte(body),
		Description: "Produced by " + e.Agent.ID + " for " + worker.Summary(e.Objective.Goal),
	}
	kind := "notebook"
	if !worker.IsNotebook(body) {
		kind = "document"
		evidence := lexical.Evidence{Execution: e.ID, Artifact: artifact.ID, Attempt: a.id, Agent: e.Agent.ID}
		if item.Content, err = lexical.Document(artifact.Name, item.Description, body, evidence); err != nil {
			return "", err
		}
	}
	uid, err := a.platform.Spacer.CreateArtifact(ctx, a.person, kind, item, map[string]string{
		"kind": "orchestration-artifact", "execution_id": e.ID, "root_execution_id": e.RootID,
		"artifact_id": artifact.ID, "attempt_id": a.id, "agent_id": e.Agent.ID, "content_hash": hash,
	})
	if err != nil {
		return "", err
	}
	return execution.Text(execution.URI{Kind: kind, UID: uid, Version: hash}.String()), nil
}

// commitArtifacts makes the attempt's artifacts the result, if it is the attempt that completed the execution.
func (a *attempt) commitArtifacts(ctx context.Context) (catalog.Answer, error) {
	if e := a.execution(); e.Status != execution.Completed || e.AttemptCount != a.number {
		return catalog.Done(nil)
	}
	commit, err := a.record.Commit(ctx, a.number)
	if err != nil {
		return catalog.Fail(err)
	}
	return catalog.Done(commit)
}
