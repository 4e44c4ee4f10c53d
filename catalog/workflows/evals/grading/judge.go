package grading

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Judge asks a model a question and returns its reply. An empty Model means the service's default.
type Judge func(context.Context, Question) (string, error)

// Question is what the judge is asked.
type Question struct {
	Model, System, User string
}

const (
	defaultThreshold = 0.7
	defaultRubric    = "Grade an AI agent's answer against the expected output. It passes when it is correct and " +
		"complete. Numbers must match exactly."
	modeOther = "other"

	// maxVerdictTries keeps the search of a reply full of braces linear.
	maxVerdictTries = 64
)

var defaultModes = []string{"wrong_answer", "incomplete", "hallucination", "format", "refused", "tool_misuse", "timeout", modeOther}

func judged(ctx context.Context, s submission) Verdict {
	if s.judge == nil {
		return unscored("there is no judge: DATALAYER_AI_INFERENCE_URL is not set")
	}
	modes := failureModes(s.evaluator)
	reply, err := s.judge(ctx, Question{
		Model:  strings.TrimSpace(s.evaluator.argument("model").String()),
		System: "Reply with a single JSON object and no other text.",
		User:   judgePrompt(cmp.Or(s.evaluator.argument("rubric").String(), defaultRubric), s.answer, s.expected, modes),
	})
	if err != nil {
		return unscored("the judge could not be asked: " + err.Error())
	}
	return readVerdict(reply, cmp.Or(s.evaluator.argument("threshold").Float(), defaultThreshold), modes)
}

func failureModes(evaluator Evaluator) []string {
	var modes []string
	for _, mode := range evaluator.argument("failure_modes").Array() {
		modes = append(modes, canonical(mode.String()))
	}
	if len(modes) == 0 {
		return defaultModes
	}
	return modes
}

func judgePrompt(rubric, answer string, expected gjson.Result, modes []string) string {
	want := text(expected)
	if structured(expected) {
		want = expected.Raw
	}
	return fmt.Sprintf(`%s

Expected output:
%s

Answer to grade:
%s

Give a JSON object with "score" (0 to 1), "passed" (true or false), "explanation" (a sentence or two) and "failure_mode" (empty for a pass, else one of: %s).`,
		rubric, cmp.Or(strings.TrimSpace(want), "(none)"), cmp.Or(strings.TrimSpace(answer), "(none)"), strings.Join(modes, ", "))
}

func readVerdict(reply string, threshold float64, modes []string) Verdict {
	object := firstObject(reply)
	score, err := strconv.ParseFloat(strings.TrimSpace(object.Get("score").String()), 64)
	if err != nil || math.IsNaN(score) {
		verdict := unscored("the judge's reply holds no JSON verdict with a score")
		verdict.Undecided = true
		return verdict
	}
	score = min(max(score, 0), 1)
	said := object.Get("passed")
	verdict := Verdict{
		Passed: score >= threshold && (!said.Exists() || said.Bool()),
		Score:  round(score, 4),
		Reason: strings.TrimSpace(object.Get("explanation").String()),
	}
	if !verdict.Passed {
		verdict.FailureMode = modeOther
		if mode := canonical(object.Get("failure_mode").String()); slices.Contains(modes, mode) {
			verdict.FailureMode = mode
		}
	}
	return verdict
}

// firstObject finds the first JSON object in prose. It returns the zero value when there is none.
func firstObject(prose string) gjson.Result {
	for range maxVerdictTries {
		start := strings.IndexByte(prose, '{')
		if start < 0 {
			break
		}
		var object json.RawMessage
		if json.NewDecoder(strings.NewReader(prose[start:])).Decode(&object) == nil {
			return gjson.ParseBytes(object)
		}
		prose = prose[start+1:]
	}
	return gjson.Result{}
}

func unscored(reason string) Verdict {
	return Verdict{Reason: reason, FailureMode: modeOther, FailureStage: StageScorer}
}
