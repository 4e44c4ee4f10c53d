package temporal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/workflowservice/v1"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/names"
)

const (
	// maxVisibilityPage is the most that Temporal lists at once.
	maxVisibilityPage = 1000
	isOpen            = "ExecutionStatus = 'Running'"
)

// cursor is the last run of a page.
type cursor struct {
	durabletype.ListPosition
	UID string `json:"u"`
}

func cursorAt(run wire.Run) cursor {
	return cursor{durabletype.ListPosition{Ended: run.Status.Ended(), Time: cmp.Or(run.EndedAt, run.CreatedAt)}, run.UID}
}

func (c cursor) compare(other cursor) int {
	return cmp.Or(c.Time.Compare(other.Time), cmp.Compare(c.UID, other.UID))
}

// selection is a list's filters.
type selection struct {
	workflows, queues []string
	statuses          []wire.Status
	prefix            string
}

func (e *Engine) selection(req api.ListRequest) selection {
	named := func(all []string, wanted string) []string {
		meant, _ := names.Match(wanted, all) // The catalog has no two names that are alike.
		return slices.DeleteFunc(all, func(name string) bool { return wanted != "" && name != meant })
	}
	s := selection{named(slices.Sorted(maps.Keys(e.entries)), req.Workflow), named(slices.Clone(e.queues), req.Queue), req.Statuses, req.UIDPrefix}
	if len(s.statuses) == 0 {
		s.statuses = wire.Statuses()
	}
	return s
}

func (s selection) has(run wire.Run) bool {
	return slices.Contains(s.workflows, run.Workflow) && slices.Contains(s.queues, run.Queue) && slices.Contains(s.statuses, run.Status) &&
		strings.HasPrefix(run.UID, s.prefix)
}

func (s selection) query(condition string) string {
	if s.prefix != "" {
		condition += " AND WorkflowId STARTS_WITH " + literal(s.prefix)
	}
	return fmt.Sprintf("WorkflowType IN %s AND TaskQueue IN %s AND %s", quoted(s.workflows), quoted(s.queues), condition)
}

// endedStatuses are Temporal's names for the endings that are wanted.
func (s selection) endedStatuses() (ended []string) {
	for status, ours := range endings {
		if slices.Contains(s.statuses, ours) {
			ended = append(ended, status.String())
		}
	}
	return distinct(ended)
}

var escaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

// literal is a string in Temporal's query language, and quoted a list of them.
func literal(text string) string { return "'" + escaper.Replace(text) + "'" }

func quoted(texts []string) string {
	literals := make([]string, len(texts))
	for i, text := range texts {
		literals[i] = literal(text)
	}
	return "(" + strings.Join(literals, ", ") + ")"
}

// List implements api.Backend. Unless a uid is given it reads Temporal's visibility store, which lags a little.
func (b backend) List(ctx context.Context, req api.ListRequest) (wire.Page, error) {
	if err := req.CheckSupported("task_uid", "uid_prefix", "workflow", "queue", "parent", "status", "limit", "cursor"); err != nil {
		return wire.Page{}, err
	}
	after, err := durabletype.ParseCursor[cursor](req.Cursor)
	s := b.selection(req)
	// The runs that steps start are independent, so none has a parent.
	if err != nil || req.Parent != "" || len(s.workflows) == 0 || len(s.queues) == 0 {
		return wire.Page{}, err
	}
	return ask(ctx, b.Engine, func(ctx context.Context) (page wire.Page, err error) {
		if req.UID != "" {
			page, err = b.listOne(ctx, req.UID, s)
		} else {
			page, err = b.listPage(ctx, s, after, req.Limit)
		}
		b.markUnserved(ctx, page.Items)
		return page, err
	})
}

func (e *Engine) listOne(ctx context.Context, uid string, s selection) (wire.Page, error) {
	r, err := e.read(ctx, uid)
	if err != nil {
		if err = e.explain(err); errors.Is(err, durable.ErrNotFound) {
			err = nil
		}
		return wire.Page{}, err
	}
	run := r.run
	if !s.has(run) {
		return wire.Page{}, nil
	}
	run.Arguments, run.Result, run.Steps, run.StepsTruncated, run.WaitingOn, run.Signals, run.Interventions = nil, nil, nil, false, nil, nil, nil
	return wire.Page{Items: []wire.Run{run}}, nil
}

func (e *Engine) listPage(ctx context.Context, s selection, after cursor, limit int) (page wire.Page, err error) {
	if !after.Ended {
		if page.Items, err = e.oldestOpen(ctx, s, after, limit+1); err != nil {
			return wire.Page{}, err
		}
		after = cursor{}
	}
	if len(page.Items) <= limit {
		// Room is left for runs that have ended since they were listed as open.
		ended, err := e.latestEnded(ctx, s, after, limit+1)
		if err != nil {
			return wire.Page{}, err
		}
		hasEnded := map[string]bool{}
		for _, run := range ended {
			hasEnded[run.UID] = true
		}
		page.Items = append(slices.DeleteFunc(page.Items, func(run wire.Run) bool { return hasEnded[run.UID] }), ended...)
	}
	if len(page.Items) > limit {
		page.Items = page.Items[:limit]
		page.NextCursor = durabletype.FormatCursor(cursorAt(page.Items[limit-1]))
	}
	return page, nil
}

// oldestOpen reads every open run that is selected, since Temporal lists the newest first and takes no other order.
func (e *Engine) oldestOpen(ctx context.Context, s selection, after cursor, count int) ([]wire.Run, error) {
	if !slices.ContainsFunc(s.statuses, func(status wire.Status) bool { return !status.Ended() }) {
		return nil, nil
	}
	var oldest []wire.Run
	trim := func() {
		slices.SortStableFunc(oldest, func(a, b wire.Run) int { return cursorAt(a).compare(cursorAt(b)) })
		// A run that has just continued as new may be listed twice.
		oldest = slices.CompactFunc(oldest, func(a, b wire.Run) bool { return a.UID == b.UID })
		oldest = oldest[:min(len(oldest), count)]
	}
	for run, err := range e.visible(ctx, s.query(isOpen), maxVisibilityPage) {
		if err != nil {
			return nil, err
		}
		if s.has(run) && cursorAt(run).compare(after) > 0 {
			oldest = append(oldest, run)
		}
		if len(oldest) > 2*count {
			trim()
		}
	}
	trim()
	return oldest, nil
}

func (e *Engine) latestEnded(ctx context.Context, s selection, after cursor, count int) (latest []wire.Run, err error) {
	statuses := s.endedStatuses()
	if len(statuses) == 0 {
		return nil, nil
	}
	condition := "ExecutionStatus IN " + quoted(statuses)
	if after.Ended {
		condition += fmt.Sprintf(" AND CloseTime < '%s'", after.Time.Add(time.Microsecond).Format(time.RFC3339Nano))
	}
	passed := !after.Ended
	for run, err := range e.visible(ctx, s.query(condition), count+1) {
		if err != nil {
			return nil, err
		}
		if passed = passed || run.EndedAt.Before(after.Time); !passed {
			passed = run.UID == after.UID
		} else if s.has(run) { // some stores match a prefix in any letter case
			latest = append(latest, run)
		}
		if len(latest) == count {
			break
		}
	}
	return latest, nil
}

// visible yields the runs that a query matches: open ones by their round's start, then ended ones, latest first.
func (e *Engine) visible(ctx context.Context, query string, pageSize int) iter.Seq2[wire.Run, error] {
	return func(yield func(wire.Run, error) bool) {
		request := &workflowservice.ListWorkflowExecutionsRequest{Query: query, PageSize: int32(min(pageSize, maxVisibilityPage))}
		for {
			page, err := e.client.ListWorkflow(ctx, request)
			if err != nil {
				yield(wire.Run{}, err)
				return
			}
			for _, info := range page.Executions {
				if run, ours := summarise(info); ours && !yield(run, nil) {
					return
				}
			}
			if request.NextPageToken = page.NextPageToken; len(page.NextPageToken) == 0 {
				return
			}
		}
	}
}
