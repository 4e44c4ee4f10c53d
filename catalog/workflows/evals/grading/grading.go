// Package grading scores the answers of a benchmark run and sums them up. It does no I/O: the LLM judge is
// a function that the caller supplies.
package grading

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"strings"

	"github.com/tidwall/gjson"
)

// StageScorer is the failure stage of a task that an evaluator could not grade.
const StageScorer = "scorer"

// Evaluator names a rule and holds its arguments.
type Evaluator struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
}

func (e Evaluator) argument(name string) gjson.Result { return gjson.GetBytes(e.Arguments, name) }

// Verdict is what one evaluator made of one answer.
type Verdict struct {
	Name string `json:"name"`
	// Skipped marks an evaluator with no implementation. It counts for nothing.
	Skipped bool    `json:"skipped,omitempty"`
	Passed  bool    `json:"passed"`
	Score   float64 `json:"score"`
	Reason  string  `json:"reason,omitempty"`
	// Undecided marks a judge that answered, but not with a verdict.
	Undecided    bool   `json:"undecided,omitempty"`
	FailureMode  string `json:"failure_mode,omitempty"`
	FailureStage string `json:"failure_stage,omitempty"`
}

// Grade is the verdicts on one answer, taken together.
type Grade struct {
	Passed bool
	// Undecided means that only undecided verdicts keep the answer from passing, so a person should look.
	Undecided    bool
	Score        float64
	Explanation  string
	FailureMode  string
	FailureStage string
	// Verdicts has one entry per evaluator, in their order.
	Verdicts []Verdict
}

// Answer grades an answer against the expected JSON value. Every evaluator that applies must pass, and the
// score is their mean. A nil judge fails the evaluators that need one.
func Answer(ctx context.Context, answer string, expected json.RawMessage, evaluators []Evaluator, judge Judge) Grade {
	var (
		grade                      = Grade{Score: 1}
		reasons                    []string
		sum                        float64
		applied, failed, undecided int
	)
	for _, evaluator := range evaluators {
		verdict := apply(ctx, submission{answer, gjson.ParseBytes(expected), evaluator, judge})
		grade.Verdicts = append(grade.Verdicts, verdict)
		if verdict.Skipped {
			continue
		}
		applied++
		sum += verdict.Score
		if verdict.Undecided {
			undecided++
		} else if !verdict.Passed {
			failed++
		}
		if verdict.Reason != "" {
			reasons = append(reasons, verdict.Reason)
		}
		grade.FailureMode = cmp.Or(grade.FailureMode, verdict.FailureMode)
		grade.FailureStage = cmp.Or(grade.FailureStage, verdict.FailureStage)
	}
	if applied > 0 {
		grade.Score = mean(sum, applied)
	}
	grade.Passed = failed+undecided == 0
	grade.Undecided = failed == 0 && undecided > 0
	grade.Explanation = strings.Join(reasons, "; ")
	return grade
}

// submission is what a rule grades.
type submission struct {
	answer    string
	expected  gjson.Result
	evaluator Evaluator
	judge     Judge
}

var rules = map[string]func(context.Context, submission) Verdict{
	"equals":          equals,
	"equals_expected": equals,
	"contains":        contains,
	"llm_judge":       judged,
}

func apply(ctx context.Context, s submission) Verdict {
	name, verdict := canonical(s.evaluator.Name), Verdict{Skipped: true}
	if rule := rules[name]; rule != nil {
		verdict = rule(ctx, s)
	}
	verdict.Name = cmp.Or(name, "evaluator")
	return verdict
}

func equals(_ context.Context, s submission) Verdict {
	answer, want := strings.TrimSpace(s.answer), strings.TrimSpace(text(s.expected))
	switch {
	case structured(s.expected):
		if sameValue(unfenced(answer), s.expected.Raw) || (want != "" && answer == want) {
			return pass("same value")
		}
		return fail("the answer is not the expected value")
	case want == "":
		return pass("no expected output")
	case answer == want:
		return pass("exact match")
	default:
		return fail("the answer is not the expected text")
	}
}

func contains(_ context.Context, s submission) Verdict {
	fold := strings.ToLower
	if s.evaluator.argument("case_sensitive").Bool() {
		fold = func(same string) string { return same }
	}
	var (
		haystack = fold(s.answer)
		missing  []string
		sought   bool
	)
	for _, needle := range needles(s.expected, s.evaluator) {
		sought = sought || needle != ""
		if !strings.Contains(haystack, fold(needle)) {
			missing = append(missing, needle)
		}
	}
	switch {
	case !sought:
		return pass("nothing to look for")
	case len(missing) > 0:
		return fail("missing: " + strings.Join(missing, ", "))
	default:
		return pass("everything was found")
	}
}

func needles(expected gjson.Result, evaluator Evaluator) []string {
	var found []string
	for _, token := range evaluator.argument("tokens").Array() {
		found = append(found, text(token))
	}
	if len(found) > 0 {
		return found
	}
	for _, name := range []string{"substring", "value"} {
		if single := evaluator.argument(name); single.Type != gjson.Null {
			return []string{text(single)}
		}
	}
	return []string{text(expected)}
}

func pass(reason string) Verdict { return Verdict{Passed: true, Score: 1, Reason: reason} }
func fail(reason string) Verdict { return Verdict{Reason: reason} }

// canonical spells "LLM-Judge " as "llm_judge".
func canonical(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")
}

func mean(sum float64, count int) float64 {
	if count == 0 {
		return 0
	}
	return round(sum/float64(count), 4)
}

func round(value float64, places int) float64 {
	scale := math.Pow10(places)
	return math.Round(value*scale) / scale
}
