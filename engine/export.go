package engine

import (
	"context"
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

// Export reads a run and all of its history, as they were at one moment.
func (e *Engine) Export(ctx context.Context, uid string) (*Export, error) {
	if err := durabletype.CheckName("uid", uid); err != nil {
		return nil, err
	}
	var x Export
	err := e.writes.call(ctx, &transition{apart: true, first: withHistory(uid, func(_ *txn, _ *row, run *Run, history *History) (stage, error) {
		x = Export{
			UID: run.UID, Workflow: run.Workflow, Queue: run.Queue, Version: run.Version, StartedBy: run.StartedBy,
			StartedAt: run.CreatedAt.UTC(), Labels: run.Labels, Input: run.Input, Status: run.Status, Outcome: run.Outcome,
			Begun: run.Epoch > 0, Cancel: run.Cancel, Settled: run.Settled, Records: history.Records, Messages: history.Messages,
		}
		return nil, nil
	})})
	if err != nil {
		return nil, err
	}
	payloads := []*Payload{&x.Input, &x.Value, &x.Failure}
	for i := range x.Records {
		payloads = append(payloads, &x.Records[i].Value, &x.Records[i].Failure)
	}
	for i := range x.Messages {
		payloads = append(payloads, &x.Messages[i].Value, &x.Messages[i].Failure)
	}
	for _, payload := range payloads {
		text, err := e.payloads.plain(*payload)
		if err != nil {
			return nil, err
		}
		*payload = Payload(text)
	}
	return &x, nil
}

// Queued returns the run as one that any worker of its workflow would claim and replay.
func (x *Export) Queued() Run {
	row := Row{ID: newID(), UID: x.UID, Workflow: x.Workflow, Queue: x.Queue, Status: durabletype.Queued, Epoch: 1, CreatedAt: x.StartedAt}
	// A settled run can have a cancel only because its own function ended it so.
	if row.Route, row.Settled = route(x.Workflow, ""), x.Settled; !x.Settled {
		row.Cancel = x.Cancel
	}
	for _, message := range x.Messages {
		row.Inbox = message.Seq
	}
	return Run{Row: row, StartedBy: x.StartedBy, Labels: x.Labels, Input: x.Input}
}
