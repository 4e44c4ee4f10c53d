package engine

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"
	"time"
)

// The default and the largest size of a page of runs.
const (
	DefaultPage = 50
	MaxPage     = 1000
)

// Filter selects runs. A zero field selects all.
type Filter struct {
	UID, UIDPrefix             string
	Workflow, Queue, ParentUID string
	Statuses                   []Status
	// Limit is 50 by default, and at most 1,000.
	Limit int
	// Cursor is a previous page's Next.
	Cursor string
}

// Page is part of a list: open runs first, oldest first, then ended runs, latest first.
type Page struct {
	Runs []Summary
	// Next is empty on the last page.
	Next string
}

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
		return cursor{}, ErrInvalid.Withf("the cursor did not come from a list")
	}
	return c, nil
}

func (f *Filter) check() error {
	if f.Limit < 0 || f.Limit > MaxPage {
		return ErrInvalid.Withf("the limit must be from 1 to %d", MaxPage)
	}
	for _, status := range f.Statuses {
		if !slices.Contains(Statuses(), status) {
			return ErrInvalid.Withf("the status %q is none of %v", status, Statuses())
		}
	}
	return cmp.Or(checkOptionalName("uid", f.UID), checkOptionalName("the uid prefix", f.UIDPrefix),
		checkOptionalName("the workflow", f.Workflow), checkOptionalName("the queue", f.Queue), checkOptionalName("the parent's uid", f.ParentUID))
}

// List reads a page of runs. A run that ends between two pages may be on both, or on neither.
func (e *Engine) List(ctx context.Context, filter Filter) (page Page, err error) {
	after, err := parseCursor(filter.Cursor)
	if err := cmp.Or(err, filter.check()); err != nil {
		return page, err
	}
	limit := cmp.Or(filter.Limit, DefaultPage)
	var runs []Run
	for _, ended := range []bool{false, true} {
		query := ListQuery{
			UID: filter.UID, UIDPrefix: filter.UIDPrefix, Workflow: filter.Workflow, Queue: filter.Queue, ParentUID: filter.ParentUID,
			OldestFirst: !ended, Limit: limit + 1 - len(runs),
			Statuses: slices.DeleteFunc(Statuses(), func(s Status) bool {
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

func (e *Engine) summariseAll(runs []Run) []Summary {
	summaries := make([]Summary, len(runs))
	for i := range runs {
		summaries[i] = e.summarise(&runs[i])
	}
	return summaries
}
