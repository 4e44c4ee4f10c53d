package temporal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"go.temporal.io/api/workflowservice/v1"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal/internal/visibility"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

const (
	// maxVisibilityPage is the most that Temporal lists at once.
	maxVisibilityPage = 1000
	// minVisibilityPage keeps a search that few runs match from asking for a few at a time.
	minVisibilityPage = 100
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

func (e *Engine) all() visibility.Selection {
	return visibility.All(slices.Sorted(maps.Keys(e.entries)), e.queues)
}

func (e *Engine) selection(ctx context.Context, req api.ListRequest) (visibility.Selection, error) {
	return e.all().Where(req, func(queue string) bool { return e.isUnpolled(ctx, queue) })
}

// List implements api.Backend. Unless a uid is given it reads Temporal's visibility store, which lags a little.
func (b backend) List(ctx context.Context, req api.ListRequest) (wire.Page, error) {
	after, err := durabletype.ParseCursor[cursor](req.Cursor)
	if err != nil {
		return wire.Page{}, err
	}
	return ask(ctx, b.Engine, func(ctx context.Context) (page wire.Page, _ error) {
		s, err := b.selection(ctx, req)
		if err != nil || s.IsEmpty() {
			return page, err
		}
		if req.UID != "" {
			page, err = b.listOne(ctx, req.UID, s)
		} else {
			page, err = b.listPage(ctx, s, after, req.Limit)
		}
		b.markUnserved(ctx, page.Items)
		return page, err
	})
}

func (e *Engine) listOne(ctx context.Context, uid string, s visibility.Selection) (wire.Page, error) {
	r, err := e.read(ctx, uid)
	if err != nil {
		if err = e.explain(err); errors.Is(err, durable.ErrNotFound) {
			err = nil
		}
		return wire.Page{}, err
	}
	run := r.run
	if !s.Has(run) {
		return wire.Page{}, nil
	}
	run.Arguments, run.Result, run.Steps, run.StepsTruncated, run.WaitingOn, run.Signals, run.Interventions = nil, nil, nil, false, nil, nil, nil
	return wire.Page{Items: []wire.Run{run}}, nil
}

func (e *Engine) listPage(ctx context.Context, s visibility.Selection, after cursor, limit int) (page wire.Page, err error) {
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
func (e *Engine) oldestOpen(ctx context.Context, s visibility.Selection, after cursor, count int) ([]wire.Run, error) {
	if !s.HasOpen() {
		return nil, nil
	}
	var oldest []wire.Run
	trim := func() {
		slices.SortStableFunc(oldest, func(a, b wire.Run) int { return cursorAt(a).compare(cursorAt(b)) })
		// A run that has just continued as new may be listed twice.
		oldest = slices.CompactFunc(oldest, func(a, b wire.Run) bool { return a.UID == b.UID })
		oldest = oldest[:min(len(oldest), count)]
	}
	for run, err := range e.visible(ctx, s.Query(visibility.IsOpen), maxVisibilityPage) {
		if err != nil {
			return nil, err
		}
		if s.Has(run) && cursorAt(run).compare(after) > 0 {
			oldest = append(oldest, run)
		}
		if len(oldest) > 2*count {
			trim()
		}
	}
	trim()
	return oldest, nil
}

func (e *Engine) latestEnded(ctx context.Context, s visibility.Selection, after cursor, count int) (latest []wire.Run, err error) {
	condition := s.Ended()
	if condition == "" {
		return nil, nil
	}
	if after.Ended {
		condition += fmt.Sprintf(" AND CloseTime < '%s'", after.Time.Add(time.Microsecond).Format(time.RFC3339Nano))
	}
	passed := !after.Ended
	for run, err := range e.visible(ctx, s.Query(condition), max(count+1, minVisibilityPage)) {
		if err != nil {
			return nil, err
		}
		if passed = passed || run.EndedAt.Before(after.Time); !passed {
			passed = run.UID == after.UID
		} else if s.Has(run) { // some stores match a prefix in any letter case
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
