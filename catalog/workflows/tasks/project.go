package tasks

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Solr refuses a string field above 32 KB, and a deployment may map any of these to one.
const maxShortField = 8 << 10

func (t tracker[A]) projectActivity(ctx context.Context, call *catalog.Call, args A, activity catalog.Activity) error {
	owner := args.TaskOwner()
	if err := t.tellActivity(ctx, call, owner, activity); err != nil {
		return err
	}
	fields := solr.Fields{"status": Working, "status_message": nil}
	if activity.Waiting {
		fields["status_message"] = rest.Cut(activity.Reason, maxShortField)
	}
	if activity.ForPerson {
		fields["status"] = InputRequired
	}
	return t.write(ctx, call.Run, owner, change{fields: fixed(fields), subject: t.subject(call).Fields()})
}

func (t tracker[A]) projectEnding(ctx context.Context, call *catalog.Call, args A) (catalog.Answer, error) {
	fields := endingFields(call.Outcome.Status, call.Outcome.Failure)
	if err := t.addResult(call, fields); err != nil {
		call.Log.Error("the task is projected without its result", "error", err)
	}
	return catalog.Answer{}, t.write(ctx, call.Run, args.TaskOwner(), change{fields: fixed(fields), subject: t.subject(call).Fields(), ending: true})
}

func endingFields(status durabletype.Status, failure *durabletype.Error) solr.Fields {
	fields := solr.Fields{"status": string(status), "status_message": nil, "error": nil}
	if failure != nil {
		fields["status_message"] = rest.Cut(failure.Message, maxShortField)
		fields["error"] = rest.Cut(catalog.FailureText(failure), maxShortField)
	}
	return fields
}

func (t tracker[A]) addResult(call *catalog.Call, fields solr.Fields) (err error) {
	rendering := Rendering{Text: string(call.Outcome.Result)}
	if t.Render != nil {
		if rendering, err = t.Render(call); err != nil {
			return err
		}
	}
	// A cancelled approval must not show the decision that it never acted on.
	if rendering.Structured == nil {
		if call.Outcome.Status == durabletype.Cancelled || call.Outcome.Result == nil && rendering.Text == "" {
			return nil
		}
		rendering.Structured = call.Outcome.Result
	}
	result, err := json.Marshal(toolResult{
		Content:    []textContent{{Type: "text", Text: rendering.Text}},
		Structured: rendering.Structured,
		IsError:    rendering.IsError || call.Outcome.Status == durabletype.Failed,
	})
	if err != nil {
		return err
	}
	fields["result"] = string(result)
	if len(rendering.Outputs) > 0 {
		result, err = json.Marshal(rendering.Outputs)
		fields["outputs"] = string(result)
	}
	return err
}

func (t tracker[A]) write(ctx context.Context, run catalog.Run, owner Owner, c change) error {
	if !t.p.Solr.Configured() {
		return nil
	}
	if c.subject == nil {
		c.subject = subjectOf(run).Fields()
	}
	// A run that another run started is a task only if its starter made a row for it.
	if !run.IsChild() {
		c.initial = solr.Fields{
			"created_at": run.StartedAt, "tool": rest.Cut(cmp.Or(owner.Tool, run.Workflow), maxShortField),
			"initiating_user":   rest.Cut(owner.UserUID, maxShortField),
			"initiating_client": rest.Cut(owner.ClientID, maxShortField),
			"workflow_id":       run.UID, "workflow_engine": t.p.Settings.Engine, "queue": t.queue,
		}
	}
	return t.store.apply(ctx, run.UID, c)
}
