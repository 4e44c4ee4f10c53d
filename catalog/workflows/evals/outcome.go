package evals

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/evals/grading"
)

const maxExplanationBytes = 500

// Progress is what watchers of a run or a launch read.
type Progress struct {
	Total   int `json:"total_cases"`
	Running int `json:"running_cases"`
	// Completed counts the tasks that were graded, whatever the grade. Failed counts those of them that failed.
	Completed int     `json:"completed_cases"`
	Failed    int     `json:"failed_cases"`
	Blocked   int     `json:"blocked_cases"`
	Cost      float64 `json:"cost_credits"`
}

func (p Progress) unfinished() bool { return p.Completed+p.Blocked < p.Total }

func (p Progress) plus(other Progress) Progress {
	return Progress{
		Total: p.Total + other.Total, Running: p.Running + other.Running, Completed: p.Completed + other.Completed,
		Failed: p.Failed + other.Failed, Blocked: p.Blocked + other.Blocked, Cost: grading.RoundCredits(p.Cost + other.Cost),
	}
}

func (t task) isGraded() bool {
	return t.Status == statusPassed || t.Status == statusFailed || t.Status == statusReview
}

func progressOf(all []task) Progress {
	p := Progress{Total: len(all)}
	for _, t := range all {
		p.Cost += t.Cost
		switch {
		case t.isGraded():
			p.Completed++
		case t.Status == statusBlocked:
			p.Blocked++
		case t.Status == statusRunning || t.Status == statusScoring:
			p.Running++
		}
		if t.Status == statusFailed {
			p.Failed++
		}
	}
	p.Cost = grading.RoundCredits(p.Cost)
	return p
}

// tally is the value of run_cases: all that the later steps need to know of the tasks.
type tally struct {
	stopReason
	Graded      []grading.Graded `json:"graded"`
	Progress    Progress         `json:"progress"`
	Executed    int              `json:"executed"`
	Answered    int              `json:"answered"`
	FirstTaskAt time.Time        `json:"first_task_at,omitzero"`
	Review      []string         `json:"review,omitempty"`
	// FirstFailure is that of the first task with no answer.
	FirstFailure *FailureCause `json:"first_failure,omitempty"`
	Notes        []string      `json:"notes,omitempty"`
}

func (d definition) tallyOf(all []task, stop stopReason) tally {
	sum := tally{stopReason: stop, Progress: progressOf(all)}
	var noSnapshot, noNotebook int
	for _, t := range all {
		if !t.StartedAt.IsZero() && (sum.FirstTaskAt.IsZero() || t.StartedAt.Before(sum.FirstTaskAt)) {
			sum.FirstTaskAt = t.StartedAt
		}
		if !t.isGraded() {
			continue
		}
		sum.Graded, sum.FirstFailure = append(sum.Graded, t.row()), cmp.Or(sum.FirstFailure, t.Failure)
		if t.StartedAt.IsZero() {
			continue
		}
		sum.Executed++
		if t.Failure == nil {
			sum.Answered++
		}
		if t.Status == statusReview {
			sum.Review = append(sum.Review, t.ID)
		}
		if t.SnapshotUID == "" && d.wantsSnapshot(t) {
			noSnapshot++
		}
		if t.NotebookUID == "" {
			noNotebook++
		}
	}
	if noSnapshot > 0 {
		sum.Notes = append(sum.Notes, fmt.Sprintf("%d of %d tasks have no snapshot", noSnapshot, sum.Executed))
	}
	if noNotebook > 0 {
		why := cmp.Or(d.NoEvidence, "Spacer did not take them")
		sum.Notes = append(sum.Notes, fmt.Sprintf("%d of %d tasks have no evidence notebook: %s", noNotebook, sum.Executed, why))
	}
	return sum
}

func (t task) row() grading.Graded {
	row := grading.Graded{OwnEvaluators: t.OwnEvaluators, Usage: t.Usage, CaseResult: grading.CaseResult{
		Name: t.Name, Passed: t.Status == statusPassed, Status: t.Status, Score: t.Score, Category: t.Category,
		Difficulty: t.Difficulty, Explanation: rest.Cut(t.Explanation, maxExplanationBytes), FailureMode: t.FailureMode,
	}}
	row.Usage.Credits = t.Cost
	for _, verdict := range t.Verdicts {
		row.Verdicts = append(row.Verdicts, grading.Verdict{Passed: verdict.Passed, Score: verdict.Score})
	}
	return row
}

// infrastructureFailure is why the run says nothing of its subject, if it doesn't.
func (t tally) infrastructureFailure() *FailureCause {
	switch {
	case t.PoolLost || t.BlockedReason == ReasonNoCompute:
		return t.Cause
	case t.Executed > 0 && t.Answered == 0:
		return t.FirstFailure
	default:
		return nil
	}
}

// Result is how a run came out. A blocked run is a completed workflow whose result says so.
type Result struct {
	RunUID        string   `json:"run_uid"`
	Status        string   `json:"status"`
	BlockedReason string   `json:"blocked_reason,omitempty"`
	Progress      Progress `json:"progress"`
	// Metrics covers the graded tasks: neither the blocked nor the cancelled.
	Metrics grading.Metrics `json:"metrics"`
	Summary Summary         `json:"summary"`
}

// Summary says what went wrong, and what is missing.
type Summary struct {
	FailureCause *FailureCause `json:"failure_cause,omitempty"`
	Notes        []string      `json:"notes,omitempty"`
}

func (d definition) resultOf(sum tally) Result {
	result := Result{
		RunUID: d.RunUID, Status: statusCompleted, BlockedReason: sum.BlockedReason, Progress: sum.Progress,
		Metrics: grading.Aggregate(sum.Graded, d.EvalsetEvaluators, d.ReportEvaluators),
		Summary: Summary{FailureCause: sum.infrastructureFailure(), Notes: sum.Notes},
	}
	if sum.BlockedReason != "" {
		result.Status = statusBlocked
	} else if result.Summary.FailureCause != nil {
		result.Status = statusFailed
	}
	return result
}

func (e *evaluation) aggregate(context.Context) (catalog.Answer, error) {
	sum, err := stepCases.Get(e.Call)
	if err != nil {
		return catalog.Fail(err)
	}
	result := e.resultOf(sum)
	if result.Status == statusFailed {
		return catalog.Refuse(CodeInfrastructure, "%s", result.Summary.FailureCause.Message)
	}
	return catalog.Result(result)
}
