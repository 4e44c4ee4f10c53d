package a2a

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
)

// task turns what a worker says about one task into observations.
type task struct {
	adapter  *Adapter
	observer worker.Observer
	handle   worker.Handle
	state    state
	// snapshot is the whole task as last polled. It is nil while the task is streamed.
	snapshot *object

	// What the stream carried, in case the finished task can't be fetched.
	said     strings.Builder
	streamed map[string]*artifact
	order    []string
	size     int
	produced map[string]bool
}

// see takes in one object. The ending is zero while the task is live.
func (t *task) see(ctx context.Context, update object) (worker.Ending, error) {
	if id := cmp.Or(update.TaskID, update.ID); t.handle.TaskID == "" && id != "" {
		t.handle = worker.Handle{TaskID: id, SessionID: update.ContextID}
		if err := t.observer.Received(ctx, t.handle); err != nil {
			return worker.Ending{}, err
		}
	}
	var err error
	switch {
	case update.Status != nil:
		return t.seeStatus(ctx, update)
	case update.Artifact != nil:
		err = t.seeArtifact(ctx, update)
	case t.state == "" && update.Parts != nil:
		// A worker that needs no task answers with a message, and that is all.
		answer := worker.Answer(artifact{Parts: update.Parts}.output().Body)
		return worker.ReadReport(update.Metadata).Refine(worker.Ending{Move: execution.Complete}, t.adapter.capabilities), t.observer.Produced(ctx, answer)
	default:
		err = t.relay(ctx, update.Parts)
	}
	return t.bounded(ctx), err
}

func (t *task) seeStatus(ctx context.Context, update object) (worker.Ending, error) {
	now, text := update.Status.State, update.Status.Message.Parts.text()
	changed := now != t.state
	t.state = now
	var ending worker.Ending
	switch now {
	case completed:
		if err := t.collect(ctx, update); err != nil {
			return worker.Ending{}, err
		}
		ending = worker.Ending{Move: execution.Complete}
	case canceled:
		ending = worker.Ending{Move: execution.Cancel, Message: cmp.Or(text, "The worker cancelled the task.")}
	case failed:
		ending = worker.Failure(fault(execution.Internal, "%s", cmp.Or(text, "The task failed.")).Transient())
	case rejected:
		ending = worker.Failure(fault(execution.WorkerRejected, "%s", cmp.Or(text, "The worker rejected the task.")))
	default:
		err := t.seeLive(ctx, update.Status.Message.Parts, changed)
		return t.bounded(ctx), err
	}
	report := worker.ReadReport(update.Status.Message.Metadata)
	if report == (worker.Report{}) {
		report = worker.ReadReport(update.Metadata)
	}
	return report.Refine(ending, t.adapter.capabilities), nil
}

func (t *task) seeLive(ctx context.Context, said parts, changed bool) error {
	if changed && t.snapshot != nil {
		if err := t.observer.Progressed(ctx, "The task is "+string(t.state)+".", execution.Data{"phase": "status", "state": t.state}); err != nil {
			return err
		}
	}
	switch {
	case changed && (t.state == inputRequired || t.state == authRequired):
		return t.observer.Waiting(ctx, cmp.Or(said.text(), "The task is "+string(t.state)+"."))
	case changed && t.state == working:
		if err := t.observer.Working(ctx); err != nil {
			return err
		}
	}
	if t.snapshot != nil {
		return nil // every poll repeats the last message
	}
	return t.relay(ctx, said)
}

// relay passes on the text and tool activity in a message.
func (t *task) relay(ctx context.Context, said parts) error {
	for _, p := range said {
		if p.Text != "" {
			t.said.WriteString(p.Text)
			t.size += len(p.Text)
			if err := t.observer.Said(ctx, p.Text, execution.Data{"phase": "text"}); err != nil {
				return err
			}
		}
		var data map[string]json.RawMessage
		_ = json.Unmarshal(p.Data, &data) // data of any other shape is not tool activity
		for _, phase := range []string{"tool_call", "tool_result"} {
			if activity, ok := data[phase]; ok {
				if err := t.observer.Progressed(ctx, "", execution.Data{"phase": phase, phase: activity}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (t *task) seeArtifact(ctx context.Context, update object) error {
	chunk := *update.Artifact
	if t.streamed == nil {
		t.streamed, t.produced = map[string]*artifact{}, map[string]bool{}
	}
	whole, known := t.streamed[chunk.ID]
	if !known {
		whole = &artifact{ID: chunk.ID}
		t.streamed[chunk.ID], t.order = whole, append(t.order, chunk.ID)
	}
	if !update.Append {
		whole.Parts = nil
	}
	whole.Name, whole.Parts = cmp.Or(chunk.Name, whole.Name), append(whole.Parts, chunk.Parts...)
	for _, p := range chunk.Parts {
		t.size += len(p.body())
	}
	// A last chunk that replaces the earlier ones repeats them.
	if text := chunk.Parts.text(); text != "" && (update.Append || !known) {
		if err := t.observer.Said(ctx, text, execution.Data{"phase": "text"}); err != nil {
			return err
		}
	}
	if !update.LastChunk || t.size > worker.MaxMessageBytes {
		return nil
	}
	t.produced[chunk.ID] = true
	return t.observer.Produced(ctx, whole.output())
}

// collect passes on a completed task's outputs: its artifacts, or else what it said.
func (t *task) collect(ctx context.Context, final object) error {
	stored := t.snapshot
	if stored == nil {
		stored = &final
		fetched, err := t.adapter.callTask(ctx, t.adapter.dialect.get, t.handle.TaskID)
		failed, ok := errors.AsType[*rest.Error](err)
		away := ok && (failed.Status == 0 || failed.Status > http.StatusInternalServerError)
		switch {
		case err == nil && len(fetched.Artifacts) > 0:
			stored = &fetched
		case away && len(final.Artifacts)+len(t.order)+t.said.Len() == 0:
			// Its result is only there, and an ending recorded without it would be final.
			return worker.Unreachable(execution.A2A, err)
		}
	}
	artifacts := stored.Artifacts
	if len(artifacts) == 0 {
		for _, id := range t.order {
			artifacts = append(artifacts, *t.streamed[id])
		}
	}
	for _, a := range artifacts {
		if t.produced[a.ID] {
			continue
		}
		if err := t.observer.Produced(ctx, a.output()); err != nil {
			return err
		}
	}
	answer := cmp.Or(final.Status.Message.Parts.text(), t.said.String())
	for _, m := range slices.Backward(stored.History) {
		if answer == "" && m.fromAgent() {
			answer = m.Parts.text()
		}
	}
	if len(artifacts) > 0 || answer == "" {
		return nil
	}
	return t.observer.Produced(ctx, worker.Answer(answer))
}

// bounded ends a task that has streamed too much, and returns a zero ending for any other.
func (t *task) bounded(ctx context.Context) worker.Ending {
	if t.size <= worker.MaxMessageBytes {
		return worker.Ending{}
	}
	return t.tooLarge(ctx)
}

func (t *task) tooLarge(ctx context.Context) worker.Ending {
	if t.handle.TaskID != "" {
		_ = t.adapter.Cancel(ctx, t.handle) // the execution fails whether or not the worker hears
	}
	return worker.TooLarge(execution.A2A)
}
