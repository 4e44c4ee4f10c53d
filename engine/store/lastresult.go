package store

import "github.com/datalayer/datalayer-durable/durable/durabletype"

// MaxCopiedResult bounds the stored size of a result that is copied, since a row is stored anew with each change.
const MaxCopiedResult = 16 << 10

// LastResult is what a run or a schedule knows of the latest earlier run to have completed.
type LastResult struct {
	LastCompleted ID `json:"last_completed,omitzero"`
	// LastCopy outlasts that run.
	LastCopy *ResultCopy `json:"last_copy,omitzero"`
	// CopiesResults is set once a run has asked for a last result. Other workflows pay for no copies, and leave none.
	CopiesResults bool `json:"copies_results,omitzero"`
}

// ResultCopy is a run's result, and says whose.
type ResultCopy struct {
	Workflow string  `json:"workflow"`
	Value    Payload `json:"value"`
}

// Follow takes note of a later run.
func (l *LastResult) Follow(run *Row) {
	if l.CopiesResults = l.CopiesResults || run.CopiesResults; run.Status == durabletype.Completed {
		l.LastCompleted, l.LastCopy = run.ID, run.OwnCopy
	}
}

// CopyResult keeps the result of a run that has just ended, if a later one may ask for it.
func (r *Row) CopyResult(result Payload) {
	if r.CopiesResults && r.Status == durabletype.Completed && len(result) <= MaxCopiedResult {
		r.OwnCopy = &ResultCopy{r.Workflow, result}
	}
}

// OwesSchedule reports whether the run's schedule must see its ending before retention deletes it.
func (r *Row) OwesSchedule() bool { return r.CopiesResults && r.Schedule != "" }
