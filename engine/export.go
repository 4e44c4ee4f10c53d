package engine

import (
	"context"

	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// Export reads a run and all of its history, as they were at one moment.
func (e *Engine) Export(ctx context.Context, uid string) (*store.Export, error) {
	if err := transition.CheckUID(uid); err != nil {
		return nil, err
	}
	var x store.Export
	err := e.WriteAlone(ctx, transition.WithRun(store.Ref{UID: uid}, withHistory(func(_ *transition.Txn, _ *transition.Run, run *store.Run, history *store.History) (transition.Stage, error) {
		x = store.Export{
			UID: run.OwnUID(), Workflow: run.Workflow, Queue: run.Queue, Version: run.Version, StartedBy: run.StartedBy,
			StartedAt: run.CreatedAt.UTC(), Labels: run.RoundLabels(), Input: run.Input, Carried: run.Carried, Status: run.Summary().Status, Outcome: run.Outcome,
			Begun: run.HasPast(), Cancel: run.Cancel, Settled: run.Settled, Records: history.Records, Messages: history.Messages,
			Position: run.LastPosition(), Rehearsed: run.Build == store.Rehearsed,
		}
		return nil, nil
	})))
	if err != nil {
		return nil, err
	}
	payloads := []*store.Payload{&x.Input, &x.Carried, &x.Value, &x.Failure}
	for i := range x.Records {
		payloads = append(payloads, &x.Records[i].Value, &x.Records[i].Failure)
	}
	for i := range x.Messages {
		payloads = append(payloads, &x.Messages[i].Value, &x.Messages[i].Failure, &x.Messages[i].Carried)
	}
	for _, payload := range payloads {
		text, err := e.Coder.Plain(*payload)
		if err != nil {
			return nil, err
		}
		*payload = store.Payload(text)
	}
	return &x, nil
}
