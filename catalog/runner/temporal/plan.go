package temporal

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/datalayer/datalayer-durable/catalog"
)

// plan is all that the walker reads of an entry. Each round records one and walks that, so its history replays on
// a version whose entry has other steps. That version then continues the run as new, under its own plan.
type plan struct {
	Steps    []plannedStep `json:"steps"`
	Projects bool          `json:"projects,omitempty"`
	// Digest tells plans apart.
	Digest string `json:"digest"`
}

type plannedStep struct {
	Name       string        `json:"name"`
	When       catalog.When  `json:"when,omitempty"`
	AtMostOnce bool          `json:"at_most_once,omitempty"`
	Resumable  bool          `json:"resumable,omitempty"`
	Retry      catalog.Retry `json:"retry"`
}

func planOf(entry *catalog.Entry) plan {
	p := plan{Projects: entry.Projects()}
	for _, step := range entry.Steps {
		p.Steps = append(p.Steps, plannedStep{step.Name, step.When, step.AtMostOnce, step.Resumable(), step.Retry})
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%+v", p))
	p.Digest = fmt.Sprintf("%x", digest[:8])
	return p
}

// entry has the plan's shape and no code: the walker reaches steps only through its host.
func (p plan) entry(name, queue string) *catalog.Entry {
	absent := func(context.Context, *catalog.Call, struct{}) (catalog.Answer, error) {
		return catalog.Refuse(catalog.CodeInvalid, "a plan has no code")
	}
	shape := catalog.Workflow[struct{}]{Name: name, Queue: queue}
	if p.Projects {
		shape.Project = func(context.Context, *catalog.Call, struct{}, catalog.Activity) error { return nil }
	}
	for _, planned := range p.Steps {
		step := catalog.Step[struct{}]{Name: planned.Name, Run: absent, When: planned.When, AtMostOnce: planned.AtMostOnce, Retry: planned.Retry}
		if planned.Resumable {
			step.Resume = absent
		}
		shape.Steps = append(shape.Steps, step)
	}
	return shape.Entry()
}
