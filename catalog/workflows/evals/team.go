package evals

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
)

const failureTeam = "execution_failed"

// teamLane delegates each task as a root execution of its own.
type teamLane struct{ e *evaluation }

func (teamLane) retired() bool { return false }

func (l teamLane) ask(ctx context.Context, t *task) (reply, error) {
	ctx, span := l.e.startTaskSpan(ctx, t.ID)
	defer span.End()
	if err := l.e.delegate(ctx, t); isOutage(ctx, err) || (err != nil && !catalog.IsFinal(err)) {
		return reply{}, err // it may have been taken, and the same key finds it again
	} else if err != nil {
		return reply{Failure: causeOf(err)}, nil
	}
	if err := l.e.saveTask(ctx, t); err != nil || t.Status != statusRunning {
		return reply{}, err
	}

	// A team brings up its own sandboxes first, so it has the reservation's time rather than a request's.
	following, stop := context.WithDeadline(ctx, t.StartedAt.Add(l.e.Config.reservation()))
	defer stop()
	for {
		r, err := l.e.follow(following, t.ExecutionID)
		if err == nil || isOutage(ctx, err) {
			return r, err
		}
		if !catalog.IsFinal(err) {
			if err = rest.Sleep(following, l.e.p.Settings.Tick); err == nil {
				continue
			}
		}
		if ctx.Err() != nil {
			return r, context.Cause(ctx)
		}
		return reply{Failure: causeOf(err)}, l.e.cancelExecution(ctx, *t, "its benchmark task stopped waiting for it")
	}
}

// startTaskSpan makes the task the root of a trace. With no tracer installed, it still gets ids of its own.
func (e *evaluation) startTaskSpan(ctx context.Context, caseID string) (context.Context, trace.Span) {
	step := trace.SpanContextFromContext(ctx)
	ctx, span := otel.Tracer(scope).Start(ctx, "evals.task", trace.WithNewRoot(), trace.WithLinks(trace.Link{SpanContext: step}),
		trace.WithAttributes(
			attribute.String("evals.launch_uid", e.LaunchUID), attribute.String("evals.run_uid", e.RunUID),
			attribute.String("evals.case_id", caseID), attribute.String("evals.subject", e.Subject.String())))
	if span.SpanContext().TraceID() == step.TraceID() {
		ids := trace.SpanContextConfig{TraceFlags: trace.FlagsSampled}
		_, _ = rand.Read(ids.TraceID[:])
		_, _ = rand.Read(ids.SpanID[:])
		ctx = trace.ContextWithSpanContext(ctx, trace.NewSpanContext(ids))
	}
	return ctx, span
}

// delegate finds the task's execution again when it is repeated.
func (e *evaluation) delegate(ctx context.Context, t *task) error {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	sent := execution.Trace{Traceparent: execution.Text(carrier["traceparent"])}
	var answer struct {
		Execution execution.Execution `json:"execution"`
	}
	err := e.p.AIAgents.Command(ctx, e.as, platform.ExecutionCommand{
		Verb: "delegate", AccountUID: e.AccountUID, IdempotencyKey: e.taskID(t.ID), Traceparent: carrier["traceparent"],
		Fields: map[string]any{
			"agent":     execution.Agent{ID: e.Subject.Ref, Capability: e.Subject.Ref, Protocol: "datalayer"},
			"objective": execution.Objective{Goal: t.Prompt}, "trace": sent,
		},
	}, &answer)
	if err == nil {
		t.ExecutionID, t.TraceID = answer.Execution.ID, string(cmp.Or(answer.Execution.Trace.ID(), sent.ID()))
	}
	return err
}

// follow reads an execution's events from the first to its ending. Its answer is what its last attempt registered.
func (e *evaluation) follow(ctx context.Context, executionID string) (reply, error) {
	response, err := e.p.AIAgents.Stream(ctx, rest.Request{
		Method: http.MethodGet, Path: rest.Path("/orchestration/executions/%s/events", executionID),
		Query: platform.InAccount(e.AccountUID), Header: http.Header{"Accept": {"text/event-stream"}}, As: e.as,
	})
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	var (
		attempt   execution.Text
		artifacts []string
		bodies    []string
	)
	for data, err := range rest.Events(response.Body, maxEventBytes) {
		if err != nil {
			return reply{}, err
		}
		var event execution.Event
		if json.Unmarshal(data, &event) != nil || event.ExecutionID != executionID {
			continue
		}
		if event.AttemptID != "" && event.AttemptID != attempt {
			attempt, artifacts, bodies = event.AttemptID, nil, nil
		}
		if text, ok := event.Data["text"].(string); ok && event.Artifact != nil && !slices.Contains(artifacts, event.Artifact.ID) {
			artifacts, bodies = append(artifacts, event.Artifact.ID), append(bodies, rest.Cut(text, maxAnswerBytes+1))
		}
		if event.Type == execution.StateChanged && event.State != nil && event.State.Terminal() {
			return teamReply(event, strings.TrimSpace(strings.Join(bodies, "\n\n"))), nil
		}
	}
	return reply{}, io.ErrUnexpectedEOF
}

func teamReply(ending execution.Event, answer string) reply {
	if *ending.State == execution.Completed && answer != "" {
		return reply{Output: answer}
	}
	why := cmp.Or(string(ending.Message), "it registered no answer")
	if ending.Error != nil {
		why = fmt.Sprintf("%s: %s", ending.Error.Code, ending.Error.Message)
	}
	return reply{Output: answer, Failure: &FailureCause{
		Stage: stageExecution, Type: failureTeam, Message: fmt.Sprintf("the team's execution ended %s: %s", *ending.State, rest.Cut(why, maxExcerptBytes)),
	}}
}

// cancelExecution takes a refusal for an execution that has already ended.
func (e *evaluation) cancelExecution(ctx context.Context, t task, reason string) error {
	err := e.p.AIAgents.Command(ctx, e.as, platform.ExecutionCommand{
		Verb: "cancel", AccountUID: e.AccountUID, IdempotencyKey: e.taskID(t.ID) + ":cancel",
		Fields: map[string]any{"executionId": t.ExecutionID, "reason": reason, "cascade": true},
	}, nil)
	if catalog.IsFinal(err) {
		e.Log.Warn("a task's execution was not cancelled", "execution_id", t.ExecutionID, "error", err)
		return nil
	}
	return err
}

// cancelExecutions stops the teams that are still working when the run ends early.
func (e *evaluation) cancelExecutions(ctx context.Context) error {
	all, err := e.loadTasks(ctx)
	if err != nil {
		return err
	}
	for _, t := range all {
		if t.Status != statusRunning {
			continue
		}
		// The run may have been stopped between a delegation and the saving of its id.
		if t.ExecutionID == "" {
			traced, span := e.startTaskSpan(ctx, t.ID)
			err := e.delegate(traced, &t)
			span.End()
			if catalog.IsFinal(err) {
				continue
			} else if err != nil {
				return err
			}
		}
		if err := e.cancelExecution(ctx, t, "benchmark run "+e.RunUID+" was stopped"); err != nil {
			return err
		}
	}
	return nil
}
