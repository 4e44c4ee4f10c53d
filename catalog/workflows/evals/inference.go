package evals

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/evals/grading"
)

const (
	judgeTimeout = time.Minute
	// fallbackJudge is asked when the chosen model is rate limited.
	fallbackJudge = "alibaba:qwen-max"
)

var namesALimit = regexp.MustCompile(`(?i)rate.?limit|quota|too many requests`)

type chatMessage struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

type chat struct {
	Model       string        `json:"model,omitempty"`
	Messages    []chatMessage `json:"messages"`
	Temperature *float64      `json:"temperature,omitempty"`
	Stream      bool          `json:"stream"`
}

// complete asks AI Inference as the person. It wants the key in both headers.
func (e *evaluation) complete(ctx context.Context, body chat, request rest.Request) (reply, error) {
	request.Method, request.Path, request.JSON, request.Header = http.MethodPost, "/chat/completions", body, http.Header{}
	request.As = func(ctx context.Context, rejected rest.Secret) (rest.Secret, error) {
		key, err := e.as(ctx, rejected)
		request.Header.Set("X-API-Key", string(key))
		return key, err
	}
	var raw json.RawMessage
	if err := e.p.AIInference.Do(ctx, request, &raw); err != nil {
		return reply{}, err
	}
	answer := gjson.ParseBytes(raw)
	if data := answer.Get("data"); data.IsObject() {
		answer = data
	}
	r := reply{Usage: grading.ReadUsage(answer.Get("usage"))}
	for _, path := range []string{"response", "assistant_message.content", "choices.0.message.content", "choices.0.text"} {
		r.Output = cmp.Or(r.Output, strings.TrimSpace(answer.Get(path).Str))
	}
	return r, nil
}

func (e *evaluation) askJudge(ctx context.Context, question grading.Question) (string, error) {
	body := chat{Model: question.Model, Temperature: new(0.0), Messages: []chatMessage{{"system", question.System}, {"user", question.User}}}
	request := rest.Request{Timeout: judgeTimeout, Once: true, MaxReply: maxAnswerBytes}
	r, err := e.complete(ctx, body, request)
	if status := rest.StatusOf(err); status == http.StatusTooManyRequests || (status >= 500 && namesALimit.MatchString(err.Error())) {
		body.Model = fallbackJudge
		r, err = e.complete(ctx, body, request)
	}
	return r.Output, err
}

// modelLane puts tasks to a model, with no sandbox.
type modelLane struct{ e *evaluation }

func (modelLane) retired() bool { return false }

func (l modelLane) ask(ctx context.Context, t *task) (reply, error) {
	r, err := l.e.complete(ctx, chat{Model: l.e.Subject.Ref, Messages: []chatMessage{{"user", t.Prompt}}},
		rest.Request{Timeout: l.e.Config.RequestTimeout.Duration()})
	switch {
	case isOutage(ctx, err):
		return r, err
	case err != nil:
		r.Failure = causeOf(err)
	case r.Output == "":
		r.Failure = &FailureCause{Stage: stageExecution, Type: failureNoAgent, Message: "the model gave no answer"}
	}
	return r, nil
}
