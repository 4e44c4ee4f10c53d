package grading

import (
	"cmp"
	"fmt"

	"github.com/tidwall/gjson"
)

const defaultMinPassRate = 0.8

// CaseResult is one task's row in a run's metrics.
type CaseResult struct {
	Name        string  `json:"name"`
	Passed      bool    `json:"passed"`
	Status      string  `json:"status"`
	Score       float64 `json:"score"`
	Category    string  `json:"category"`
	Difficulty  string  `json:"difficulty"`
	Explanation string  `json:"explanation"`
	FailureMode string  `json:"failure_mode"`
}

// Graded is what Aggregate needs to know of a task.
type Graded struct {
	CaseResult
	// OwnEvaluators means that the task's evaluators replaced the evalset's.
	OwnEvaluators bool `json:"own_evaluators,omitempty"`
	// Verdicts is empty for a task that produced no answer.
	Verdicts []Verdict `json:"verdicts,omitempty"`
	Usage    Usage     `json:"usage,omitzero"`
}

// EvaluatorResult is one evaluator's finding about a whole run.
type EvaluatorResult struct {
	Name   string `json:"name"`
	Scope  string `json:"scope"`
	Passed bool   `json:"passed"`
	// Score is null for a report evaluator with no implementation.
	Score       *float64 `json:"score"`
	Summary     string   `json:"summary"`
	PassedCases *int     `json:"passed_cases,omitempty"`
	TotalCases  *int     `json:"total_cases,omitempty"`
	Threshold   *float64 `json:"threshold,omitempty"`
	Observed    *float64 `json:"observed,omitempty"`
}

// Metrics is a run's summary, as ai-agents' reports read it.
type Metrics struct {
	PassRate         float64           `json:"pass_rate"`
	TotalCases       int               `json:"total_cases"`
	Passed           int               `json:"passed"`
	Failed           int               `json:"failed"`
	AvgScore         float64           `json:"avg_score"`
	CaseResults      []CaseResult      `json:"case_results"`
	EvaluatorResults []EvaluatorResult `json:"evaluator_results"`
	Usage            Usage             `json:"pydantic_ai_usage"`
}

// Aggregate sums up graded tasks from the verdicts they already have, so the judge is not asked twice.
func Aggregate(tasks []Graded, evalset, report []Evaluator) Metrics {
	metrics := Metrics{TotalCases: len(tasks), CaseResults: []CaseResult{}, EvaluatorResults: []EvaluatorResult{}}
	var scores float64
	for _, task := range tasks {
		metrics.CaseResults = append(metrics.CaseResults, task.CaseResult)
		metrics.Usage = metrics.Usage.Plus(task.Usage)
		scores += task.Score
		if task.Passed {
			metrics.Passed++
		}
	}
	metrics.Failed = len(tasks) - metrics.Passed
	metrics.PassRate = mean(float64(metrics.Passed), len(tasks))
	metrics.AvgScore = mean(scores, len(tasks))

	for position, evaluator := range evalset {
		if result, applied := overCases(tasks, position, evaluator); applied {
			metrics.EvaluatorResults = append(metrics.EvaluatorResults, result)
		}
	}
	for _, evaluator := range report {
		metrics.EvaluatorResults = append(metrics.EvaluatorResults, overReport(metrics, evaluator))
	}
	return metrics
}

// overCases finds an evalset evaluator's verdicts by position, since one name may be listed twice.
func overCases(tasks []Graded, position int, evaluator Evaluator) (result EvaluatorResult, applied bool) {
	name := canonical(evaluator.Name)
	if rules[name] == nil {
		return EvaluatorResult{}, false
	}
	var (
		total, passed int
		scores        float64
	)
	for _, task := range tasks {
		if task.OwnEvaluators {
			continue
		}
		total++
		if position < len(task.Verdicts) {
			scores += task.Verdicts[position].Score
			if task.Verdicts[position].Passed {
				passed++
			}
		}
	}
	return EvaluatorResult{
		Name: name, Scope: "evalset", Passed: passed == total, Score: new(mean(scores, total)),
		PassedCases: &passed, TotalCases: &total, Summary: fmt.Sprintf("%d of %d cases passed", passed, total),
	}, total > 0
}

func overReport(metrics Metrics, evaluator Evaluator) EvaluatorResult {
	result := EvaluatorResult{Name: cmp.Or(canonical(evaluator.Name), "evaluator"), Scope: "report"}
	if result.Name != "pass_rate_threshold" {
		result.Summary = "this evaluator is not implemented"
		return result
	}
	threshold := defaultMinPassRate
	if given := evaluator.argument("min_pass_rate"); given.Type == gjson.Number {
		threshold = given.Num
	}
	result.Passed = metrics.TotalCases > 0 && float64(metrics.Passed)/float64(metrics.TotalCases) >= threshold
	result.Score, result.Observed, result.Threshold = &metrics.PassRate, &metrics.PassRate, new(round(threshold, 4))
	result.Summary = fmt.Sprintf("pass rate %g against a threshold of %g", metrics.PassRate, threshold)
	return result
}
