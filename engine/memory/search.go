package memory

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/names"
)

func (r *run) matches(q *store.ListQuery) bool {
	serves := func(x durabletype.Executor) bool { return x.Serves(r.Queue, r.Workflow) }
	return slices.Contains(q.Statuses, r.Status) && q.Matches(new(r.Summary())) &&
		(len(q.Codes) == 0 || slices.Contains(q.Codes, r.code())) && !slices.ContainsFunc(q.Serving, serves) &&
		(q.EndedAgo == 0 || now().Sub(r.UpdatedAt) > q.EndedAgo) && !slices.Contains(q.ExceptWorkflows, r.Workflow) &&
		(q.PausedBy == "" || r.pausedOnlyBy(q.PausedBy))
}

func (r *run) pausedOnlyBy(who string) bool {
	for _, noted := range slices.Backward(r.Interventions) {
		if noted.Action == durabletype.ActionPause {
			return !noted.SecondPause && (noted.By == who || strings.HasSuffix(noted.By, names.InBulk(who)))
		}
	}
	return false
}

func (r *run) code() string {
	var cause durabletype.Error
	if stored := r.Trouble(); stored != "" && json.Unmarshal([]byte(stored), &cause) != nil {
		return store.SealedCode
	}
	return cause.Code
}

// List implements [store.Inspector].
func (s *Store) List(_ context.Context, q store.ListQuery) (runs []store.Run, err error) {
	order := func(a, b *store.Row) int {
		if !q.OldestFirst {
			a, b = b, a
		}
		return cmp.Or(q.TimeOf(a).Compare(q.TimeOf(b)), compareIDs(a.ID, b.ID))
	}
	after := &store.Row{ID: q.AfterID, CreatedAt: q.AfterTime, UpdatedAt: q.AfterTime}
	defer s.lock()()
	var found []*run
	for _, r := range s.runs {
		if (q.AfterTime.IsZero() || order(&r.Row, after) > 0) && r.matches(&q) {
			found = append(found, r)
		}
	}
	slices.SortFunc(found, func(a, b *run) int { return order(&a.Row, &b.Row) })
	for _, r := range found[:min(q.Limit, len(found))] {
		runs = append(runs, *r.snapshot())
	}
	return runs, nil
}

// Count implements [store.Inspector].
func (s *Store) Count(_ context.Context, q store.ListQuery, by durabletype.Grouping) ([]durabletype.Group, error) {
	defer s.lock()()
	var groups []durabletype.Group
	for _, r := range s.runs {
		if r.matches(&q) {
			groups = append(groups, durabletype.Group{Value: by.Of(new(r.Summary()), r.code()), Runs: 1})
		}
	}
	return groups, nil
}
