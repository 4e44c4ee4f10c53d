package inspect

import (
	"cmp"
	"context"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// Count counts the runs that a filter selects.
func (in Inspector) Count(ctx context.Context, filter durabletype.Filter, by durabletype.Grouping) (durabletype.Counts, error) {
	filter.Limit, filter.Cursor = 0, ""
	if err := in.Tidy(ctx, &filter); cmp.Or(err, filter.Check(), by.Check()) != nil {
		return durabletype.Counts{}, cmp.Or(err, filter.Check(), by.Check())
	}
	open, ended := in.query(filter, false), in.query(filter, true)
	runs := map[string]int{}
	// One statement counts both, so that a run which ends meanwhile is counted once.
	both := open
	both.Statuses = slices.Concat(open.Statuses, ended.Statuses)
	sealed, err := in.countReadable(ctx, both, by, runs)
	if err == nil && sealed {
		err = cmp.Or(in.countSealed(ctx, open, by, runs), in.countSealed(ctx, ended, by, runs))
	}
	if err != nil {
		return durabletype.Counts{}, err
	}
	return by.Counts(runs), nil
}

// countReadable has the store count. It reports whether it has left out runs whose code matters, and that the store can't read.
func (in Inspector) countReadable(ctx context.Context, query store.ListQuery, by durabletype.Grouping, runs map[string]int) (sealed bool, _ error) {
	if sealed = query.ErrorCode != ""; sealed {
		query.Codes = []string{query.ErrorCode}
	}
	if len(query.Statuses) == 0 || query.ErrorCode == store.SealedCode {
		return sealed, nil
	}
	groups, err := transition.Ask(ctx, in.runner.CallTimeout, func(ctx context.Context) ([]durabletype.Group, error) {
		return in.runner.Store.Count(ctx, query, by)
	})
	for _, group := range groups {
		switch {
		case by == durabletype.ByErrorCode && group.Value == store.SealedCode:
			sealed = true
		case by == durabletype.ByStatus:
			runs[string(store.Shown(durabletype.Status(group.Value)))] += group.Runs
		default:
			runs[group.Value] += group.Runs
		}
	}
	return sealed, err
}

// countSealed opens each error that the store can't read.
func (in Inspector) countSealed(ctx context.Context, query store.ListQuery, by durabletype.Grouping, runs map[string]int) error {
	query.Codes, query.Statuses = []string{store.SealedCode}, slices.DeleteFunc(query.Statuses, isUntroubled)
	if len(query.Statuses) == 0 {
		return nil
	}
	for run, err := range in.all(ctx, query) {
		if err != nil {
			return err
		}
		counted := query.ErrorCode == ""
		if !counted {
			if counted, err = in.hasCode(run, query.ErrorCode); err != nil {
				return err
			}
		}
		if counted {
			runs[by.Of(new(run.Summary()), in.codeOf(run))]++
		}
	}
	return nil
}

// isUntroubled reports whether a run of a stored status has no error code.
func isUntroubled(status durabletype.Status) bool {
	return status != store.Stalled && status != durabletype.Failed && status != durabletype.Cancelled
}
