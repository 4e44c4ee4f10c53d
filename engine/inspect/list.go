package inspect

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// cursor is the last run of a page.
type cursor struct {
	durabletype.ListPosition
	ID store.ID `json:"i"`
}

// List reads a page of runs. A run that ends between two pages may be on both, or on neither.
func (in Inspector) List(ctx context.Context, filter durabletype.Filter) (page durabletype.Page, err error) {
	if err := in.tidy(ctx, &filter); err != nil {
		return page, err
	}
	return in.page(ctx, filter)
}

// tidy gives a filter's names the spelling that is stored.
func (in Inspector) tidy(ctx context.Context, filter *durabletype.Filter) error {
	fleet, err := in.runner.RecentFleet(ctx)
	if err != nil {
		return err
	}
	var workflows []string
	for _, executor := range fleet.Executors {
		workflows = append(workflows, executor.Workflows...)
	}
	workflow, ambiguous := names.Match(filter.Workflow, workflows)
	selects := func(only durabletype.Filter) (bool, error) {
		only.Limit = 1
		page, err := in.page(ctx, only)
		return len(page.Runs) > 0, err
	}
	choose := func(field *string, only durabletype.Filter) (err error) {
		*field, err = names.Chosen(*field, func(string) (bool, error) { return selects(only) })
		return err
	}
	filter.Workflow, filter.Queue = cmp.Or(workflow, filter.Workflow), names.Queue(filter.Queue)
	err = cmp.Or(ambiguous, choose(&filter.UID, durabletype.Filter{UID: filter.UID}), choose(&filter.ParentUID, durabletype.Filter{ParentUID: filter.ParentUID}))
	if workflow == "" {
		err = cmp.Or(err, choose(&filter.Workflow, durabletype.Filter{Workflow: filter.Workflow}))
	}
	// A uid may have a space inside it, and without that space the prefix would select other runs.
	if !strings.HasSuffix(filter.UIDPrefix, " ") {
		err = cmp.Or(err, choose(&filter.UIDPrefix, durabletype.Filter{UIDPrefix: filter.UIDPrefix}))
	}
	return err
}

func (in Inspector) page(ctx context.Context, filter durabletype.Filter) (page durabletype.Page, err error) {
	after, err := durabletype.ParseCursor[cursor](filter.Cursor)
	if err := cmp.Or(err, filter.Check()); err != nil {
		return page, err
	}
	limit := cmp.Or(filter.Limit, durabletype.DefaultPage)
	var runs []store.Run
	for _, ended := range []bool{false, true} {
		query := store.ListQuery{Filter: filter, OldestFirst: !ended}
		query.Limit = limit + 1 - len(runs)
		query.Statuses = storedStatuses(&filter, ended)
		if after.Ended == ended {
			query.AfterTime, query.AfterID = after.Time, after.ID
		}
		if after.Ended && !ended || len(query.Statuses) == 0 || query.Limit == 0 {
			continue
		}
		found, err := in.list(ctx, query)
		if err != nil {
			return page, err
		}
		// One may have ended between the two queries.
		runs = slices.DeleteFunc(runs, func(open store.Run) bool {
			return slices.ContainsFunc(found, func(run store.Run) bool { return run.ID == open.ID })
		})
		runs = append(runs, found...)
		if len(found) == query.Limit {
			limit = min(limit, len(runs)-1)
		}
	}
	if len(runs) > limit && limit > 0 {
		runs = runs[:limit]
		last := runs[limit-1]
		next := cursor{ListPosition: durabletype.ListPosition{Time: last.CreatedAt}, ID: last.ID}
		if last.Status.Ended() {
			next.Ended, next.Time = true, last.UpdatedAt
		}
		page.Next = durabletype.FormatCursor(next)
	}
	page.Runs = in.summariseAll(runs)
	return page, nil
}

func (in Inspector) list(ctx context.Context, query store.ListQuery) ([]store.Run, error) {
	if _, err := in.runner.RecentFleet(ctx); err != nil {
		return nil, err
	}
	return transition.Ask(ctx, in.runner.CallTimeout, func(ctx context.Context) ([]store.Run, error) { return in.runner.Store.List(ctx, query) })
}

func (in Inspector) summariseAll(runs []store.Run) []durabletype.Summary {
	summaries := make([]durabletype.Summary, len(runs))
	for i := range runs {
		summaries[i] = in.Summarise(&runs[i])
	}
	return summaries
}

// storedStatuses lists the open statuses, or the ended ones, that a filter selects in the store.
func storedStatuses(filter *durabletype.Filter, ended bool) (statuses []durabletype.Status) {
	for _, status := range durabletype.Statuses() {
		if status.Ended() != ended || len(filter.Statuses) > 0 && !slices.Contains(filter.Statuses, status) {
			continue
		}
		if !filter.Stalled {
			statuses = append(statuses, status)
		}
		if status == durabletype.Waiting {
			statuses = append(statuses, store.Stalled)
		}
	}
	return statuses
}
