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
	Input     Payload           `json:"input"`

	Status durabletype.Status `json:"status"`
	Outcome
	// Begun is set if a worker has ever claimed the run.
	Begun   bool           `json:"begun"`
	Cancel  *CancelRequest `json:"cancel,omitzero"`
	Settled bool           `json:"settled,omitzero"`

	Records  []Record  `json:"records"`
	Messages []Message `json:"messages,omitzero"`
}

// Queued returns the run as one that any worker of its workflow would claim and replay.
func (x *Export) Queued() Run {
	row := Row{ID: NewID(), UID: x.UID, Workflow: x.Workflow, Queue: x.Queue, Status: durabletype.Queued, Epoch: 1, CreatedAt: x.StartedAt}
	// A settled run can have a cancel only because its own function ended it so.
	if row.Route, row.Settled = Route(x.Workflow, ""), x.Settled; !x.Settled {
		row.Cancel = x.Cancel
	}
	for _, message := range x.Messages {
		row.Inbox = message.Seq
	}
	return Run{Row: row, StartedBy: x.StartedBy, Labels: x.Labels, Input: x.Input}
}
