package engine

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// cursor is the last run of a page.
type cursor struct {
	Ended bool      `json:"e,omitzero"`
	Time  time.Time `json:"t"`
	ID    ID        `json:"i"`
}

func (c cursor) String() string {
	text, _ := json.Marshal(c)
	return base64.RawURLEncoding.EncodeToString(text)
}

func parseCursor(text string) (c cursor, err error) {
	if text == "" {
		return c, nil
	}
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || json.Unmarshal(raw, &c) != nil || c.Time.Year() < 1970 {
		return cursor{}, durabletype.ErrInvalid.Withf("the cursor did not come from a list")
	}
	return c, nil
}

// List reads a page of runs. A run that ends between two pages may be on both, or on neither.
func (e *Engine) List(ctx context.Context, filter durabletype.Filter) (page durabletype.Page, err error) {
	after, err := parseCursor(filter.Cursor)
	if err := cmp.Or(err, filter.Check()); err != nil {
		return page, err
	}
	limit := cmp.Or(filter.Limit, durabletype.DefaultPage)
	var runs []Run
	for _, ended := range []bool{false, true} {
		query := ListQuery{
			UID: filter.UID, UIDPrefix: filter.UIDPrefix, Workflow: filter.Workflow, Queue: filter.Queue, ParentUID: filter.ParentUID,
			OldestFirst: !ended, Limit: limit + 1 - len(runs),
			Statuses: slices.DeleteFunc(durabletype.Statuses(), func(s durabletype.Status) bool {
				return s.Ended() != ended || len(filter.Statuses) > 0 && !slices.Contains(filter.Statuses, s)
			}),
		}
		if after.Ended == ended {
			query.AfterTime, query.AfterID = after.Time, after.ID
		}
		if after.Ended && !ended || len(query.Statuses) == 0 || query.Limit == 0 {
			continue
		}
		found, err := e.list(ctx, query)
		if err != nil {
			return page, err
		}
		// One may have ended between the two queries.
		runs = slices.DeleteFunc(runs, func(open Run) bool {
			return slices.ContainsFunc(found, func(run Run) bool { return run.ID == open.ID })
		})
		runs = append(runs, found...)
		if len(found) == query.Limit {
			limit = min(limit, len(runs)-1)
		}
	}
	if len(runs) > limit && limit > 0 {
		runs = runs[:limit]
		last := runs[limit-1]
		next := cursor{Time: last.CreatedAt, ID: last.ID}
		if last.Status.Ended() {
			next.Ended, next.Time = true, last.UpdatedAt
		}
		page.Next = next.String()
	}
	page.Runs = e.summariseAll(runs)
	return page, nil
}

func (e *Engine) list(ctx context.Context, query ListQuery) ([]Run, error) {
	if time.Since(e.fleet.Load().readAt) > pollInterval {
		if _, err := e.Fleet(ctx); err != nil {
			return nil, err
		}
	}
	return ask(ctx, e.options.CallTimeout, func(ctx context.Context) ([]Run, error) { return e.store.List(ctx, query) })
}

func (e *Engine) summariseAll(runs []Run) []durabletype.Summary {
	summaries := make([]durabletype.Summary, len(runs))
	for i := range runs {
		summaries[i] = e.summarise(&runs[i])
	}
	return summaries
}
