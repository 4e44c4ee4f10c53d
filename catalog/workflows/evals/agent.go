package evals

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/evals/grading"
)

// The types of a FailureCause.
const (
	failureUnreachable = "runtime_unreachable"
	failureHTTP        = "runtime_http_error"
	failureNoAgent     = "runtime_agent_unavailable"
	failureTimeout     = "timeout"
	failureSandboxLost = "sandbox_lost"
)

const (
	maxEventBytes      = 16 << 20
	maxTrajectoryBytes = 64 << 10
	maxExcerptBytes    = 500
	// healthProbes is how many ticks a sandbox that failed a task has to show that it is still up.
	healthProbes = 5
)

var errSandboxLost = errors.New("the sandbox went away")

// sandboxLane puts tasks to the agent on one slot.
type sandboxLane struct {
	slot
	e      *evaluation
	server platform.AgentServer
	// agents are the names that the agent may be served under. One is left once it has answered.
	agents []string
	lost   bool
}

func (e *evaluation) newSandboxLane(ctx context.Context, s slot) *sandboxLane {
	l := &sandboxLane{slot: s, e: e, server: e.p.AgentServer(s.Ingress), agents: slices.Compact([]string{"default", e.Subject.Ref, s.RuntimeName})}
	// It may have gone, or been retired, under another worker.
	child, err := e.Runs.Describe(ctx, e.slotRun(s.Number))
	if (err == nil && child.Ended()) || !l.alive(ctx) {
		l.retire(ctx)
	}
	return l
}

func (l *sandboxLane) retired() bool { return l.lost }

func (l *sandboxLane) retire(ctx context.Context) {
	if l.lost = true; ctx.Err() != nil {
		return // it only looked dead because the step is being stopped
	}
	l.e.Log.Warn("a slot is retired", "slot", l.Number, "runtime_name", l.RuntimeName)
	if err := l.e.expireSlot(ctx, l.Number); err != nil {
		l.e.Log.Warn("a retired slot is left to release_pool", "slot", l.Number, "error", err)
	}
}

// gone is true only when Runtimes says so: an unreachable Runtimes is not a lost sandbox.
func (l *sandboxLane) gone(ctx context.Context) bool {
	_, err := l.e.p.Runtimes.Get(ctx, l.e.as, l.RuntimeName)
	return errors.Is(err, platform.ErrNoRuntime)
}

// alive keeps a sandbox that is listed but dead from failing every task that is left.
func (l *sandboxLane) alive(ctx context.Context) bool {
	for range healthProbes {
		if l.gone(ctx) {
			return false
		}
		if l.server.Up(ctx) {
			return true
		}
		if rest.Sleep(ctx, l.e.p.Settings.Tick) != nil {
			break
		}
	}
	return false
}

func (l *sandboxLane) ask(ctx context.Context, t *task) (reply, error) {
	t.RuntimeName = l.RuntimeName
	watched, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		// A call to a pod that has gone would hang until its timeout.
		for rest.Sleep(watched, l.e.p.Settings.Tick) == nil {
			if l.gone(watched) {
				stop(errSandboxLost)
			}
		}
	}()
	r, whole, err := l.converse(watched, t.Prompt)
	switch {
	case whole && r.Failure == nil:
		return r, nil
	case errors.Is(context.Cause(watched), errSandboxLost):
	case isOutage(ctx, err):
		return r, err
	case l.alive(ctx):
		return r, nil
	}
	l.retire(ctx)
	r.Failure = &FailureCause{Stage: stageInfrastructure, Type: failureSandboxLost, Message: "sandbox " + l.RuntimeName + " went away"}
	return r, context.Cause(ctx)
}

// converse opens a fresh session with the agent. whole says that its answer was seen to end.
func (l *sandboxLane) converse(ctx context.Context, prompt string) (r reply, whole bool, err error) {
	ctx, stop := context.WithTimeout(ctx, l.e.Config.RequestTimeout.Duration())
	defer stop()
	var telling *FailureCause
	for _, agent := range l.agents {
		path := rest.Path("/api/v1/vercel-ai/%s", agent)
		if r, whole, err = l.send(ctx, path, prompt); err != nil {
			r.Failure = causeOf(err)
		}
		if r.Failure == nil {
			l.agents = []string{agent}
			return r, whole, nil
		}
		r.Failure.ExecutionURL = l.server.URL + path
		if r.Failure.Type != failureHTTP && r.Failure.Type != failureNoAgent {
			return r, false, err // the agent may have begun, and no task is asked twice
		}
		if !rest.IsNotFound(err) {
			telling = cmp.Or(telling, r.Failure)
		}
	}
	r.Failure = cmp.Or(telling, r.Failure)
	return r, false, err
}

func (l *sandboxLane) send(ctx context.Context, path, prompt string) (r reply, whole bool, err error) {
	message := map[string]any{"id": "m1", "role": "user", "parts": []any{map[string]string{"type": "text", "text": prompt}}}
	response, err := l.server.Stream(ctx, rest.Request{
		Method: http.MethodPost, Path: path, As: l.e.as, Header: http.Header{"Accept": {"text/event-stream"}},
		JSON: map[string]any{"trigger": "submit-message", "id": uuid.NewString(), "message": message, "messages": []any{message}},
	})
	if err != nil {
		return r, false, err
	}
	defer response.Body.Close()
	// The agent was handed the person's key, and what it says is stored.
	key := rest.Secret(strings.TrimPrefix(response.Request.Header.Get("Authorization"), "Bearer "))
	if strings.Contains(response.Header.Get("Content-Type"), "json") {
		body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
		return reply{Failure: noAgent(key.Redact(string(body)))}, false, err
	}
	return readStream(response.Body, key)
}

// readStream reads a Vercel AI stream to its end.
func readStream(stream io.Reader, key rest.Secret) (r reply, whole bool, err error) {
	var (
		answer          strings.Builder
		complaint       string
		trajectoryBytes int
	)
	// The last event may lack its blank line.
	for data, readErr := range rest.Events(io.MultiReader(stream, strings.NewReader("\n\n")), maxEventBytes) {
		if err, whole = readErr, string(data) == "[DONE]"; err != nil || whole {
			break
		}
		if !json.Valid(data) {
			continue
		}
		event := gjson.Parse(key.Redact(string(data)))
		for _, field := range []string{"delta", "text", "content", "outputText", "textDelta"} {
			// Twice the limit, so that a key which straddles the limit is whole when it is redacted.
			if answer.Len() <= 2*maxAnswerBytes {
				answer.WriteString(event.Get(field).Str)
			}
		}
		for _, path := range []string{"messageMetadata.pydantic_ai.usage", "messageMetadata.pydantic_ai", "messageMetadata.usage", "usage"} {
			if usage := grading.ReadUsage(event.Get(path)); usage != (grading.Usage{}) {
				r.Usage = usage
				break
			}
		}
		switch kind := event.Get("type").Str; {
		case kind == "error":
			complaint = cmp.Or(event.Get("errorText").Str, event.Raw)
		case strings.HasPrefix(kind, "tool-") && kind != "tool-input-delta" && trajectoryBytes+len(event.Raw) <= maxTrajectoryBytes:
			trajectoryBytes += len(event.Raw)
			r.Trajectory = append(r.Trajectory, json.RawMessage(event.Raw))
		}
	}
	if r.Output = strings.TrimSpace(key.Redact(answer.String())); r.Output == "" {
		r.Failure = noAgent(complaint)
	}
	return r, whole, err
}

func noAgent(detail string) *FailureCause {
	return &FailureCause{Stage: stageExecution, Type: failureNoAgent, Message: "the agent gave no answer", DetailExcerpt: rest.Cut(detail, maxExcerptBytes)}
}

// causeOf describes a call to a subject that failed.
func causeOf(err error) *FailureCause {
	cause := &FailureCause{Stage: stageExecution, Type: failureUnreachable, Message: err.Error()}
	if failed, ok := errors.AsType[*rest.Error](err); ok && failed.Status != 0 {
		cause.Type, cause.DetailExcerpt = failureHTTP, rest.Cut(string(failed.Body), maxExcerptBytes)
	} else if errors.Is(err, context.DeadlineExceeded) {
		cause.Type, cause.Message = failureTimeout, "no answer came in the time allowed"
	}
	return cause
}
