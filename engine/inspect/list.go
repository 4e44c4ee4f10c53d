package inspect

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"reflect"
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
	if err := in.Tidy(ctx, &filter); err != nil {
		return page, err
	}
	return in.ListTidy(ctx, filter)
}

// Tidy gives a filter's names the spelling that is stored.
func (in Inspector) Tidy(ctx context.Context, filter *durabletype.Filter) error {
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
		page, err := in.ListTidy(ctx, only)
		return len(page.Runs) > 0, err
	}
	choose := func(field *string, only durabletype.Filter) (err error) {
		*field, err = names.Chosen(*field, func(string) (bool, error) { return selects(only) })
		return err
	}
	filter.Workflow, filter.Queue = cmp.Or(workflow, filter.Workflow), names.Queue(filter.Queue)
	err = cmp.Or(ambiguous, choose(&filter.UID, durabletype.Filter{UID: filter.UID}), choose(&filter.ParentUID, durabletype.Filter{ParentUID: filter.ParentUID}))
	if workflow == "" {
		err = cmp.Or(err, choose(&filter.Workflow, durabletype.Filter{Workflow: filter.Workflow}), in.respellUnserved(ctx, &filter.Workflow, selects))
	}
	filter.Labels = maps.Clone(filter.Labels)
	for name, value := range filter.Labels {
		// Unlike a name, a label's value may be stored with any space around it, or be only space.
		if tidy := names.Tidy(value); err == nil && tidy != value && tidy != "" {
			var asWritten bool
			if asWritten, err = selects(durabletype.Filter{Labels: map[string]string{name: value}}); !asWritten {
				filter.Labels[name] = tidy
			}
		}
	}
	// A piece keeps the space at its ends, which may be inside a uid, but not a newline.
	filter.UIDContains = names.Replayed(filter.UIDContains)
	filter.PausedBy = cmp.Or(names.Tidy(filter.PausedBy), filter.PausedBy)
	err = cmp.Or(err, choose(&filter.Key, durabletype.Filter{Key: filter.Key}), choose(&filter.Version, durabletype.Filter{Version: filter.Version}),
		choose(&filter.ErrorCode, durabletype.Filter{ErrorCode: filter.ErrorCode}))
	if upper := strings.ToUpper(filter.ErrorCode); err == nil && upper != filter.ErrorCode {
		// Codes are upper case by custom only.
		var asWritten bool
		if asWritten, err = selects(durabletype.Filter{ErrorCode: filter.ErrorCode}); !asWritten {
			filter.ErrorCode = upper
		}
	}
	// A uid may have a space inside it, and without that space the prefix would select other runs.
	if !strings.HasSuffix(filter.UIDPrefix, " ") {
		err = cmp.Or(err, choose(&filter.UIDPrefix, durabletype.Filter{UIDPrefix: filter.UIDPrefix}))
	}
	return err
}

// respellUnserved gives a workflow that no live worker has the letter case of its open runs, unless a run has it as written.
// It refuses what can only be a list of workflows.
func (in Inspector) respellUnserved(ctx context.Context, workflow *string, selects func(durabletype.Filter) (bool, error)) error {
	if *workflow == "" {
		return nil
	}
	if asWritten, err := selects(durabletype.Filter{Workflow: *workflow}); asWritten || err != nil {
		return err
	}
	unserved, err := in.Count(ctx, durabletype.Filter{Unserved: true}, durabletype.ByWorkflow)
	at, ambiguous := names.Find(*workflow, unserved.Groups, func(group durabletype.Group) string { return group.Value })
	if at >= 0 {
		*workflow = unserved.Groups[at].Value
		return err
	}
	return cmp.Or(err, ambiguous, names.CheckNotAList(*workflow))
}

// ListTidy is List for a filter that is tidy.
func (in Inspector) ListTidy(ctx context.Context, filter durabletype.Filter) (durabletype.Page, error) {
	runs, next, err := in.ListStored(ctx, filter)
	if err != nil {
		return durabletype.Page{}, err
	}
	return durabletype.Page{Runs: in.summariseAll(runs), Next: next}, nil
}

// ListStored is ListTidy, with the runs as they are stored.
func (in Inspector) ListStored(ctx context.Context, filter durabletype.Filter) (runs []store.Run, next string, _ error) {
	after, err := durabletype.ParseCursor[cursor](filter.Cursor)
	if err := cmp.Or(err, filter.Check()); err != nil {
		return nil, "", err
	}
	if _, err := in.runner.RecentFleet(ctx); err != nil {
		return nil, "", err
	}
	if filter.UID != "" && reflect.DeepEqual(filter, durabletype.Filter{UID: filter.UID, Limit: filter.Limit}) {
		runs, err = in.listOne(ctx, filter.UID)
		return runs, "", err
	}
	limit := cmp.Or(filter.Limit, durabletype.DefaultPage)
	for _, ended := range []bool{false, true} {
		query := in.query(filter, ended)
		query.Limit = limit + 1 - len(runs)
		if after.Ended == ended {
			query.AfterTime, query.AfterID = after.Time, after.ID
		}
		if after.Ended && !ended || len(query.Statuses) == 0 || query.Limit == 0 {
			continue
		}
		found, err := in.listOpened(ctx, query)
		if err != nil {
			return nil, "", err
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
		position := cursor{ListPosition: durabletype.ListPosition{Time: last.CreatedAt}, ID: last.ID}
		if last.Status.Ended() {
			position.Ended, position.Time = true, last.UpdatedAt
		}
		next = durabletype.FormatCursor(position)
	}
	return runs, next, nil
}

// listOne needs no search, and shares its query with other reads. Each signal over HTTP begins with one.
func (in Inspector) listOne(ctx context.Context, uid string) ([]store.Run, error) {
	lookup := &store.Lookup{Ref: store.Ref{UID: uid}}
	err := in.runner.Read(ctx, func(t *transition.Txn) { t.Batch.Lookups = append(t.Batch.Lookups, lookup) })
	if err != nil || lookup.Run == nil {
		return nil, err
	}
	return []store.Run{*lookup.Run}, nil
}

// query asks the store for the open runs, or the ended ones, that a filter selects.
func (in Inspector) query(filter durabletype.Filter, ended bool) store.ListQuery {
	query := store.ListQuery{Filter: filter, OldestFirst: !ended}
	query.Statuses, query.Limit = storedStatuses(&filter, ended), 0
	if filter.ErrorCode != "" {
		query.Codes = slices.Compact([]string{filter.ErrorCode, store.SealedCode})
	}
	if filter.Unserved {
		query.Serving = slices.DeleteFunc(slices.Clone(in.runner.LastFleet().Executors), func(x durabletype.Executor) bool { return x.Silent || x.Draining })
	}
	return query
}

// listOpened is list, less the runs whose sealed error turns out to have another code than the one asked for.
func (in Inspector) listOpened(ctx context.Context, query store.ListQuery) (found []store.Run, _ error) {
	if query.ErrorCode == "" {
		return in.list(ctx, query)
	}
	for run, err := range in.all(ctx, query) {
		if err != nil {
			return nil, err
		}
		if has, err := in.hasCode(run, query.ErrorCode); err != nil {
			return nil, err
		} else if has {
			found = append(found, *run)
		}
		if len(found) == query.Limit {
			break
		}
	}
	return found, nil
}

// all yields every run that a query selects. Its Limit is only the size of the first page.
func (in Inspector) all(ctx context.Context, query store.ListQuery) iter.Seq2[*store.Run, error] {
	return func(yield func(*store.Run, error) bool) {
		for query.Limit = cmp.Or(query.Limit, durabletype.MaxPage); ; query.Limit = durabletype.MaxPage {
			runs, err := in.list(ctx, query)
			if err != nil {
				yield(nil, err)
				return
			}
			for i := range runs {
				if query.AfterTime, query.AfterID = query.TimeOf(&runs[i].Row), runs[i].ID; !yield(&runs[i], nil) {
					return
				}
			}
			if len(runs) < query.Limit {
				return
			}
		}
	}
}

// hasCode refuses to pass over an error that it can't read, since that may have the code.
func (in Inspector) hasCode(run *store.Run, wanted string) (bool, error) {
	code := in.codeOf(run)
	if code != wanted && !strings.EqualFold(wanted, encryptedCode) && in.lacksCodecFor(run.Trouble()) {
		return false, durabletype.ErrConflict.Withf("some errors are encrypted, and this process lacks their codec; search by error code from the program itself")
	}
	return code == wanted, nil
}

func (in Inspector) codeOf(run *store.Run) string {
	if failure := in.failure(run.Trouble()); failure != nil {
		return failure.Code
	}
	return ""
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
	for _, stored := range append(durabletype.Statuses(), store.Stalled) {
		switch {
		case stored.Ended() != ended:
		case len(filter.Statuses) > 0 && !slices.Contains(filter.Statuses, store.Shown(stored)):
		case filter.Stalled && stored != store.Stalled:
		case filter.Unserved && (ended || stored == durabletype.Running):
		case filter.ErrorCode != "" && isUntroubled(stored):
		case filter.OnlyEnded() && !ended, filter.OnlyPaused() && ended:
		default:
			statuses = append(statuses, stored)
		}
	}
	return statuses
}
