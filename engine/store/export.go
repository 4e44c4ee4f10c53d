package store

import (
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Export is a run and its history since it last continued as new. It is meant to be kept as JSON.
// Its payloads are in clear, whatever the codec.
type Export struct {
	UID       string            `json:"uid"`
	Workflow  string            `json:"workflow"`
	Queue     string            `json:"queue"`
	Version   string            `json:"version,omitzero"`
	StartedBy string            `json:"started_by,omitzero"`
	StartedAt time.Time         `json:"started_at"`
	Labels    map[string]string `json:"labels,omitzero"`
	Carried   Payload           `json:"carried,omitzero"`
	Input     Payload           `json:"input"`

	Status durabletype.Status `json:"status"`
	Outcome
	// Begun is set if a worker has ever claimed the run.
	Begun   bool                      `json:"begun"`
	Cancel  *durabletype.Cancellation `json:"cancel,omitzero"`
	Settled bool                      `json:"settled,omitzero"`

	// Position is where an open run stood, if that is known. Rehearsed is set if its build is [Rehearsed].
	Position  *Position `json:"position,omitzero"`
	Rehearsed bool      `json:"rehearsed,omitzero"`

	Records  []Record  `json:"records"`
	Messages []Message `json:"messages,omitzero"`
}

// Run returns the run as a store would have it before a build's claim.
func (x *Export) Run(build string) *Run {
	row := Row{ID: NewID(), UID: x.UID, Workflow: x.Workflow, Queue: x.Queue, Status: durabletype.Queued, CreatedAt: x.StartedAt}
	// A settled run can have a cancel only because its own function, or a termination, ended it so.
	if row.Build, row.Position, row.Settled = build, x.Position, x.Settled; !x.Settled && x.Cancel != nil && !x.Cancel.Terminated {
		row.Cancel = x.Cancel
	}
	row.Carried = x.Carried
	for _, message := range x.Messages {
		row.Inbox = message.Seq
	}
	return &Run{Row: row, StartedBy: x.StartedBy, Labels: x.Labels, Input: x.Input}
}
