// Package visibility puts a filter of runs into the query language of Temporal's lists.
package visibility

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// IsOpen is the condition for the open runs.
const IsOpen = "ExecutionStatus = 'Running'"

// Endings maps how a Temporal execution closed. One that continued as new is still open.
var Endings = map[enumspb.WorkflowExecutionStatus]durabletype.Status{
	enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED:  durabletype.Completed,
	enumspb.WORKFLOW_EXECUTION_STATUS_FAILED:     durabletype.Failed,
	enumspb.WORKFLOW_EXECUTION_STATUS_TIMED_OUT:  durabletype.Failed,
	enumspb.WORKFLOW_EXECUTION_STATUS_CANCELED:   durabletype.Cancelled,
	enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED: durabletype.Cancelled,
}

// Selection is a list's filters. Temporal applies what it can, and the rest is checked against each run's memo.
type Selection struct {
	workflows, queues []string
	statuses          []wire.Status
	filter            durabletype.Filter
}

// All selects every run of some workflows and queues.
func All(workflows, queues []string) Selection {
	return Selection{workflows: workflows, queues: queues, statuses: wire.Statuses()}
}

// Where narrows a selection of all runs to a filter. It returns wire.ErrUnsupported for one that Temporal can't apply.
func (s Selection) Where(req wire.Filter, isUnpolled func(queue string) bool) (Selection, error) {
	err := req.CheckSupported("task_uid", "uid_prefix", "uid_contains", "workflow", "queue", "parent", "status", "unserved", "label", "version", "error_code",
		"created_after", "created_before", "ended_after", "ended_before", "limit", "cursor")
	named := func(all []string, wanted string) []string {
		meant, _ := names.Match(wanted, all) // The catalog has no two names that are alike.
		return slices.DeleteFunc(all, func(name string) bool { return wanted != "" && name != meant })
	}
	s = Selection{named(slices.Clone(s.workflows), req.Workflow), named(slices.Clone(s.queues), req.Queue), nil, req.Library()}
	if len(s.workflows) == 0 {
		err = cmp.Or(err, names.CheckNotAList(req.Workflow))
	}
	s.filter.Workflow, s.filter.Queue = "", ""
	s.statuses = slices.DeleteFunc(wire.Statuses(), func(status wire.Status) bool {
		return len(req.Statuses) > 0 && !slices.Contains(req.Statuses, status) || req.Unserved && status.Ended() || s.filter.OnlyEnded() && !status.Ended()
	})
	if err = cmp.Or(err, s.filter.Check()); err == nil && req.Unserved {
		s.queues = slices.DeleteFunc(s.queues, func(queue string) bool { return !isUnpolled(queue) })
	}
	return s, err
}

// IsEmpty reports whether no run can match. The runs that steps start are independent, so none has a parent.
func (s Selection) IsEmpty() bool {
	return s.filter.ParentUID != "" || len(s.workflows) == 0 || len(s.queues) == 0
}

// Has reports whether a run is selected.
func (s Selection) Has(run wire.Run) bool {
	return slices.Contains(s.workflows, run.Workflow) && slices.Contains(s.queues, run.Queue) && slices.Contains(s.statuses, run.Status) &&
		s.filter.Matches(summaryOf(run)) && (s.filter.ErrorCode == "" || strings.EqualFold(s.filter.ErrorCode, codeOf(run)))
}

// summaryOf has what filters and groupings look at.
func summaryOf(run wire.Run) *durabletype.Summary {
	return &durabletype.Summary{
		UID: run.UID, Workflow: run.Workflow, Status: run.Status, Version: run.ApplicationVersion, Labels: run.Labels, CreatedAt: run.CreatedAt, UpdatedAt: run.UpdatedAt,
	}
}

// Group returns the value by which a run is counted.
func Group(run wire.Run, by wire.Grouping) string { return by.Of(summaryOf(run), codeOf(run)) }

func codeOf(run wire.Run) string {
	if run.Error == nil || !run.Status.Ended() {
		return ""
	}
	return run.Error.Code
}

// Query asks for the selected runs that meet a condition.
func (s Selection) Query(condition string) string {
	if s.filter.UID != "" {
		condition += " AND WorkflowId = " + Literal(s.filter.UID)
	}
	if s.filter.UIDPrefix != "" {
		condition += " AND WorkflowId STARTS_WITH " + Literal(s.filter.UIDPrefix)
	}
	// Only the latest round is listed, which began no earlier than its run.
	condition += bound("StartTime >=", s.filter.CreatedAfter, -time.Second)
	return fmt.Sprintf("WorkflowType IN %s AND TaskQueue IN %s AND %s", List(s.workflows), List(s.queues), condition)
}

// bound is a condition on a time, if that is set. The margin covers the precision of Temporal's lists.
func bound(comparison string, t time.Time, margin time.Duration) string {
	if t.IsZero() || t.Year() < 1971 || t.Year() > 2200 { // Temporal counts nanoseconds since 1970.
		return ""
	}
	return fmt.Sprintf(" AND %s '%s'", comparison, t.Add(margin).UTC().Format(time.RFC3339Nano))
}

// HasOpen reports whether any open status is selected.
func (s Selection) HasOpen() bool {
	return slices.ContainsFunc(s.statuses, func(status wire.Status) bool { return !status.Ended() })
}

// Ended is the condition for the ended runs, or is empty if none is wanted.
func (s Selection) Ended() string {
	statuses := s.endedStatuses()
	if len(statuses) == 0 {
		return ""
	}
	return "ExecutionStatus IN " + List(statuses) +
		bound("CloseTime >=", s.filter.EndedAfter, -time.Millisecond) + bound("CloseTime <", s.filter.EndedBefore, time.Millisecond)
}

// Queries ask for the open runs, and then for the ended ones.
func (s Selection) Queries() (queries []string) {
	if s.HasOpen() {
		queries = append(queries, s.Query(IsOpen))
	}
	if s.Ended() != "" {
		queries = append(queries, s.Query(s.Ended()))
	}
	return queries
}

// endedStatuses are Temporal's names for the endings that are wanted.
func (s Selection) endedStatuses() (ended []string) {
	for status, ours := range Endings {
		if slices.Contains(s.statuses, ours) {
			ended = append(ended, status.String())
		}
	}
	return slices.Sorted(slices.Values(ended))
}

var escaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

// Literal is a string in the query language.
func Literal(text string) string { return "'" + escaper.Replace(text) + "'" }

// List is a list of them.
func List(texts []string) string {
	literals := make([]string, len(texts))
	for i, text := range texts {
		literals[i] = Literal(text)
	}
	return "(" + strings.Join(literals, ", ") + ")"
}
