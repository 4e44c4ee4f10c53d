package execution

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"
)

// ArtifactType says what an artifact is.
type ArtifactType string

// The artifact types that workers' outputs are given.
const (
	NotebookArtifact ArtifactType = "notebook"
	FileArtifact     ArtifactType = "file"
	JSONArtifact     ArtifactType = "json"
)

// ArtifactStatus is where an artifact stands against the rule that the first commit wins.
type ArtifactStatus string

// The artifact statuses.
const (
	Registered ArtifactStatus = "registered"
	Committed  ArtifactStatus = "committed"
	Superseded ArtifactStatus = "superseded"
)

// Artifact is one output of an execution.
type Artifact struct {
	ID           string           `json:"artifactId"`
	Type         ArtifactType     `json:"type"`
	Name         string           `json:"name"`
	Reference    Text             `json:"reference"`
	MediaType    Text             `json:"mediaType"`
	SizeBytes    *int             `json:"sizeBytes"`
	Status       ArtifactStatus   `json:"status"`
	CommittedBy  Text             `json:"committedBy"`
	SupersededBy Text             `json:"supersededBy"`
	Provenance   List[Provenance] `json:"provenance"`
	Summary      Text             `json:"summary"`
}

// Provenance says which attempt produced an artifact, and from what.
type Provenance struct {
	ExecutionID      string       `json:"executionId"`
	AttemptID        string       `json:"attemptId"`
	AgentID          string       `json:"agentId"`
	ProducedAt       time.Time    `json:"producedAt"`
	SourceReferences List[string] `json:"sourceReferences"`
	ContentHash      Text         `json:"contentHash"`
	TraceID          Text         `json:"traceId"`
}

// ContentHash returns a body's hash in the canonical form.
func ContentHash(body string) Text {
	sum := sha256.Sum256([]byte(body))
	return Text("sha256:" + hex.EncodeToString(sum[:]))
}

// ProducedBy reports whether the attempt is in the artifact's provenance.
func (a Artifact) ProducedBy(attemptID string) bool {
	return slices.ContainsFunc(a.Provenance, func(p Provenance) bool { return p.AttemptID == attemptID })
}

// Merge returns the record after again was registered under the same id. An
// artifact that a commit has settled keeps its content and only gains provenance.
func (a Artifact) Merge(again Artifact) Artifact {
	provenance := slices.Clone(a.Provenance)
	for _, p := range again.Provenance {
		if !a.ProducedBy(p.AttemptID) {
			provenance = append(provenance, p)
		}
	}
	if a.Status == Registered {
		a = again
	}
	a.Provenance = provenance
	return a
}

// Settle returns the artifact after attemptID's commit, given the attempt that
// holds the result and all of the execution's artifacts.
func (a Artifact) Settle(attemptID, winner string, all []Artifact) Artifact {
	switch {
	case a.Status != Registered || !a.ProducedBy(attemptID):
	case attemptID == winner:
		a.Status, a.CommittedBy = Committed, Text(attemptID)
	case !a.ProducedBy(winner): // one they share is left for the winner, whose commit may be under way
		a.Status = Superseded
		for _, other := range all {
			if other.Type == a.Type && other.Name == a.Name && other.ProducedBy(winner) {
				a.SupersededBy = Text(other.ID)
			}
		}
	}
	return a
}
