package tasks

import (
	"cmp"
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// A notice is best effort, and the run waits for it.
const noticeTimeout = 5 * time.Second

func (t tracker[A]) tellActivity(ctx context.Context, call *catalog.Call, owner Owner, activity catalog.Activity) error {
	return t.tellOnce(ctx, call, owner, func(ctx context.Context) {
		if activity.Waiting {
			t.notify(ctx, call, owner, "waiting", "info", activity.Reason)
		} else {
			t.notify(ctx, call, owner, "resumed", "info", "The task is running again.")
		}
	})
}

func (t tracker[A]) tellEnding(ctx context.Context, call *catalog.Call, owner Owner, actor platform.Actor) error {
	return t.tellOnce(ctx, call, owner, func(ctx context.Context) {
		status := string(call.Outcome.Status)
		if call.Outcome.Status == durabletype.Failed {
			t.notify(ctx, call, owner, status, "error", catalog.FailureText(call.Outcome.Failure))
		}
		// The feed takes no service key, so a run with no grant makes no entry.
		if actor.GrantUID == "" {
			return
		}
		err := t.p.AIAgents.AddEvent(ctx, t.p.As(actor), cmp.Or(owner.AgentID, owner.ClientID, call.UID), platform.Event{
			Title: title(call, owner, status), Kind: "task", Status: status,
			Payload: map[string]any{"task_uid": call.UID, "tool": owner.Tool}, Metadata: map[string]any{"workflow": call.Workflow},
		})
		if err != nil {
			call.Log.Warn("the task's feed entry was not made", "error", err)
		}
	})
}

// tellOnce notes that it told before it tells: after a crash, no notice is better than two.
func (t tracker[A]) tellOnce(ctx context.Context, call *catalog.Call, owner Owner, tell func(context.Context)) error {
	if owner.UserUID == "" || call.IsChild() {
		return nil
	}
	if !t.p.AIAgents.Configured() {
		call.Log.Info("DATALAYER_AI_AGENTS_URL is not set, so the person is not told about the task")
		return nil
	}
	if told, err := catalog.StateOf[bool](call); told || err != nil {
		return err
	}
	if err := call.Save(ctx, true); err != nil {
		return err
	}
	ctx, stop := context.WithTimeout(ctx, noticeTimeout)
	defer stop()
	tell(ctx)
	return nil
}

func (t tracker[A]) notify(ctx context.Context, call *catalog.Call, owner Owner, event, level, body string) {
	if t.p.AIAgents.Key == "" {
		call.Log.Info("DATALAYER_AI_AGENTS_API_KEY is not set, so the person is not told about the task")
		return
	}
	err := t.p.AIAgents.Notify(ctx, nil, platform.Notification{
		UserUID: owner.UserUID, Title: title(call, owner, event), Body: body, Level: level, Category: "task",
		Metadata: map[string]any{"kind": "task." + event, "task_uid": call.UID},
	})
	if err != nil {
		call.Log.Warn("the person was not told about the task", "event", event, "error", err)
	}
}

func title(call *catalog.Call, owner Owner, event string) string {
	return cmp.Or(owner.Tool, call.Workflow) + ": " + event
}
