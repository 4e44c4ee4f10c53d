package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
)

// Artifacts returns the artifacts in the order they were first registered.
func (r *Record) Artifacts(ctx context.Context) ([]execution.Artifact, error) {
	return values[execution.Artifact](ctx, r, r.store.artifacts, singly)
}

// findArtifact returns the artifact with that id and its index, or else the index that it would get.
func (r *Record) findArtifact(ctx context.Context, id string) (found *execution.Artifact, index int, err error) {
	all, err := values[execution.Artifact](ctx, r, r.store.artifacts, page) // an entry's id never changes
	if i := slices.IndexFunc(all, func(a execution.Artifact) bool { return a.ID == id }); i >= 0 {
		return &all[i], i, err
	}
	return nil, len(all), err
}

// Reference returns where the artifact with that id and content was written, or "" if it was not.
func (r *Record) Reference(ctx context.Context, artifactID string, contentHash execution.Text) (execution.Text, error) {
	found, _, err := r.findArtifact(ctx, artifactID)
	if found == nil || !strings.HasSuffix(string(found.Reference), "@"+string(contentHash)) {
		return "", err
	}
	return found.Reference, err
}

// Register stores an attempt's artifact, merging it into one with the same id, and appends the event that carries its body.
func (r *Record) Register(ctx context.Context, attempt int, artifact execution.Artifact, body string) error {
	ctx, cancel := WithGrace(ctx)
	defer cancel()
	artifact.Status = execution.Registered
	registered := artifact
	for {
		found, i, err := r.findArtifact(ctx, artifact.ID)
		if err != nil {
			return err
		}
		if found != nil {
			registered, err = r.updateArtifact(ctx, i, func(a *execution.Artifact) { *a = a.Merge(artifact) })
		} else {
			err = insert(ctx, r, r.store.artifacts, i+1, artifact)
		}
		if err == nil {
			return r.Append(ctx, execution.Event{
				Type: execution.ArtifactRegistered, AttemptID: r.attemptID(attempt), Artifact: &registered, Data: execution.Data{"text": body},
			})
		}
		if !errors.Is(err, solr.ErrConflict) {
			return err
		}
	}
}

func (r *Record) updateArtifact(ctx context.Context, index int, change func(*execution.Artifact)) (execution.Artifact, error) {
	return update(ctx, r, r.store.artifacts, r.entryID(r.store.artifacts, index+1), false, change)
}

// Commit is what committing came to.
type Commit struct {
	// Won says that the attempt's artifacts are the execution's result.
	Won bool `json:"won"`
	// Committed lists the artifacts that are the result.
	Committed execution.List[string] `json:"committed"`
}

// Commit makes an attempt's artifacts the result, unless another attempt's
// already are; then they are kept as superseded. Repeating it changes nothing.
func (r *Record) Commit(ctx context.Context, attempt int) (Commit, error) {
	ctx, cancel := WithGrace(ctx)
	defer cancel()
	attemptID := string(r.attemptID(attempt))
	all, err := r.Artifacts(ctx)
	if err != nil || !slices.ContainsFunc(all, func(a execution.Artifact) bool { return a.ProducedBy(attemptID) }) {
		return Commit{}, err
	}
	// Artifacts are separate documents, so one more decides between two attempts that commit at once.
	holder := attemptID
	for _, a := range all {
		holder = cmp.Or(string(a.CommittedBy), holder)
	}
	holdings, err := r.UpdateHoldings(ctx, func(h *Holdings) { h.Winner = cmp.Or(h.Winner, holder) })
	if err != nil {
		return Commit{}, err
	}

	commit, changed := Commit{Won: holdings.Winner == attemptID}, false
	for i, artifact := range all {
		if artifact.Settle(attemptID, holdings.Winner, all).Status != artifact.Status {
			if artifact, err = r.updateArtifact(ctx, i, func(a *execution.Artifact) { *a = a.Settle(attemptID, holdings.Winner, all) }); err != nil {
				return commit, err
			}
			changed = true
			r.store.measures.arbitrated(ctx, r, artifact.Status)
		}
		if artifact.Status == execution.Committed {
			commit.Committed = append(commit.Committed, artifact.ID)
		}
	}
	if changed {
		err = r.Append(ctx, execution.Event{
			Type: execution.Progress, AttemptID: r.attemptID(attempt), Data: execution.Data{"committed": commit.Committed, "won": commit.Won},
		})
	}
	return commit, err
}

// Answer returns the bodies of the current attempt's artifacts, joined by a blank line.
func (r *Record) Answer(ctx context.Context) (string, error) {
	current := r.Execution().CurrentAttemptID
	var bodies []string
	position := map[string]int{}
	err := r.EachEvent(ctx, 0, func(event execution.Event) {
		body, ok := event.Data["text"].(string)
		if !ok || event.Type != execution.ArtifactRegistered || event.AttemptID != current || event.Artifact == nil {
			return
		}
		if i, again := position[event.Artifact.ID]; again {
			bodies[i] = body
			return
		}
		position[event.Artifact.ID], bodies = len(bodies), append(bodies, body)
	})
	return strings.Join(bodies, "\n\n"), err
}
