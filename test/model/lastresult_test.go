package model

import "github.com/datalayer/datalayer-durable/durable"

// noteLastResult notes the result of the uid's or the schedule's latest completed run.
type noteLastResult struct{ plain }

func (noteLastResult) run(f frame) error { return f.note(f.LastResult()) }
func (noteLastResult) String() string    { return "note the last result" }

func lastResultStatements(*author, scope) []choice[statement] {
	return []choice[statement]{{14, func() statement { return noteLastResult{} }}}
}

// lastResult is what a run or a schedule has from earlier runs.
type lastResult struct {
	completed *run
	// copies is set once a run has asked, and doubtful if one was deleted that may have completed unseen.
	copies, doubtful bool
}

// after returns what follows a later run.
func (l lastResult) after(r *run) lastResult {
	if l.copies = l.copies || r.lastResult.copies; r.status == durable.Completed {
		l.completed, l.doubtful = r, false
	}
	return l
}

func (m *model) deleted(r *run) bool { return m.runs[r.uid] != r }

// lookAtLast brings the schedule's last result up to date.
func (m *model) lookAtLast() {
	if s := m.schedule; s.last != nil && !s.lastBackfilled {
		s.lastResult = s.lastResult.after(s.last)
		s.lastResult.doubtful = s.lastResult.doubtful || m.deleted(s.last) && !s.last.lastResult.copies
	}
}

func lastResultText(result string, found bool) string { return when(found, "last:<"+result+">") }

func (b branch) LastResult() (string, error) {
	rec, err := b.operate(kindMark, "last-result", func(rec *record) {
		last := &b.run.lastResult
		switch last.copies = true; {
		case last.doubtful:
			b.model.unspecified = "whether a schedule saw its run's ending before that was deleted"
		case last.completed == nil:
		case b.model.deleted(last.completed) && !last.completed.lastResult.copies:
			rec.code = durable.ErrNotFound.Code
		case len(last.completed.outcome) > 1000:
			b.model.unspecified = "results that quote each other grow too large to read"
		default:
			rec.value = lastResultText(last.completed.outcome, true)
		}
	})
	return rec.value, err
}

func (l library) LastResult() (string, error) {
	result, found, err := workflow(l.workflow).LastResult(l.ctx)
	return lastResultText(result, found), err
}
