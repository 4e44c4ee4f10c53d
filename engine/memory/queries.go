package memory

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine"
)

// This file implements [engine.Finder] and [engine.Inspector].

func compareIDs(a, b engine.ID) int { return slices.Compare(a[:], b[:]) }

// search returns up to limit of the open runs that match, in order of ID.
func (s *Store) search(limit int, match func(*run) bool) (rows []engine.Row) {
	defer s.lock()()
	for _, r := range s.open {
		if match(r) {
			rows = append(rows, r.Row)
		}
	}
	slices.SortFunc(rows, func(a, b engine.Row) int { return compareIDs(a.ID, b.ID) })
	return rows[:min(limit, len(rows))]
}

func (s *Store) searchIDs(limit int, match func(*run) bool) (ids []engine.ID) {
	for _, row := range s.search(limit, match) {
		ids = append(ids, row.ID)
	}
	return ids
}

// Due implements [engine.Finder].
func (s *Store) Due(_ context.Context, limit int) (due engine.Due, err error) {
	at := now()
	runs := s.searchIDs(limit, func(r *run) bool {
		woke, expired := due.Note(r.WakeAt, at), due.Note(r.Deadline, at)
		return woke || expired
	})
	defer s.lock()()
	for _, schedule := range s.schedules {
		if due.Note(schedule.DueAt, at) {
			due.Schedules = true
		}
	}
	due.Runs = runs
	return due, nil
}

// Cascading implements [engine.Finder].
func (s *Store) Cascading(_ context.Context, limit int) ([]engine.ID, error) {
	return s.searchIDs(limit, func(r *run) bool { return r.Cascade }), nil
}

// ChildrenToCancel implements [engine.Finder].
func (s *Store) ChildrenToCancel(_ context.Context, parent, after engine.ID, limit int) ([]engine.ID, error) {
	return s.searchIDs(limit, func(r *run) bool {
		return r.Parent == parent && !r.Status.Ended() && !r.Spared() && compareIDs(r.ID, after) > 0
	}), nil
}

// Owned implements [engine.Finder].
func (s *Store) Owned(_ context.Context, executor string) ([]engine.Row, error) {
	return s.search(math.MaxInt, func(r *run) bool { return r.Executor == executor }), nil
}

// Orphans implements [engine.Finder].
func (s *Store) Orphans(_ context.Context, limit int) ([]engine.Row, error) {
	return s.search(limit, func(r *run) bool { return r.Status == durabletype.Running && s.executors[r.Executor].ID == "" }), nil
}

// Stranded implements [engine.Finder].
func (s *Store) Stranded(_ context.Context, served []engine.Lane, patience time.Duration, limit int) ([]engine.ID, error) {
	return s.searchIDs(limit, func(r *run) bool {
		return strings.HasPrefix(r.Route, engine.PinnedPrefix) && !slices.Contains(served, engine.Lane{Queue: r.Queue, Route: r.Route}) ||
			r.Held && s.gates[r.Queue] == nil ||
			r.Job != 0 && !r.fetchedAt.IsZero() && now().Sub(r.fetchedAt) > patience
	}), nil
}

// Compact implements [engine.Finder]. A fetch has already dropped the spent jobs.
func (*Store) Compact(context.Context) error { return nil }

// Purge implements [engine.Finder].
func (s *Store) Purge(_ context.Context, age time.Duration, limit int) (deleted int, err error) {
	defer s.lock()()
	for id, r := range s.runs {
		if deleted < limit && s.open[id] == nil && now().Sub(r.UpdatedAt) > age {
			delete(s.runs, id)
			delete(s.byUID, r.UID)
			deleted++
		}
	}
	return deleted, nil
}

// SetLimits implements [engine.Finder].
func (s *Store) SetLimits(_ context.Context, queue string, limits durabletype.Limits) error {
	defer s.lock()()
	if limits == (durabletype.Limits{}) {
		delete(s.gates, queue)
		return nil
	}
	s.gates[queue] = cmp.Or(s.gates[queue], &gate{})
	s.gates[queue].limits = limits
	return nil
}

// List implements [engine.Inspector].
func (s *Store) List(_ context.Context, q engine.ListQuery) (runs []engine.Run, err error) {
	order := func(a, b *engine.Row) int {
		if q.OldestFirst {
			return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), compareIDs(a.ID, b.ID))
		}
		return cmp.Or(b.UpdatedAt.Compare(a.UpdatedAt), compareIDs(b.ID, a.ID))
	}
	after := &engine.Row{ID: q.AfterID, CreatedAt: q.AfterTime, UpdatedAt: q.AfterTime}
	is := func(wanted, value string) bool { return wanted == "" || wanted == value }
	defer s.lock()()
	var found []*run
	for _, r := range s.runs {
		if slices.Contains(q.Statuses, r.Status) && (q.AfterTime.IsZero() || order(&r.Row, after) > 0) && strings.HasPrefix(r.UID, q.UIDPrefix) &&
			is(q.UID, r.UID) && is(q.Workflow, r.Workflow) && is(q.Queue, r.Queue) && is(q.ParentUID, r.ParentUID) {
			found = append(found, r)
		}
	}
	slices.SortFunc(found, func(a, b *run) int { return order(&a.Row, &b.Row) })
	for _, r := range found[:min(q.Limit, len(found))] {
		runs = append(runs, *r.snapshot())
	}
	return runs, nil
}

// Timeline implements [engine.Inspector].
func (s *Store) Timeline(_ context.Context, q engine.TimelineQuery) (records []engine.Record, signals []engine.Message, err error) {
	defer s.lock()()
	r := s.runs[q.Run]
	if r == nil {
		return nil, nil, nil
	}
	trim := func(value *engine.Payload) {
		if len(*value) > q.MaxValue {
			*value = ""
		}
	}
	end, _ := r.recordAt(q.Before)
	for _, record := range r.records[max(0, end-q.Limit):end] {
		trim(&record.Value)
		records = append(records, record)
	}
	for _, message := range r.messages {
		if trim(&message.Value); strings.HasPrefix(message.Topic, engine.SignalPrefix) {
			signals = append(signals, message)
		}
	}
	return records, signals[max(0, len(signals)-q.Limit):], nil
}

// ReadPosts implements [engine.Inspector].
func (s *Store) ReadPosts(_ context.Context, id engine.ID, kind engine.PostKind, name string, after, limit int) ([]engine.Post, error) {
	defer s.lock()()
	r := s.runs[id]
	if r == nil {
		return nil, nil
	}
	posts := r.posts[postList{kind, name}]
	from := sort.Search(len(posts), func(i int) bool { return posts[i].Offset > after })
	return slices.Clone(posts[from:min(from+limit, len(posts))]), nil
}

// Backlogs implements [engine.Inspector].
func (s *Store) Backlogs(context.Context) ([]engine.Backlog, error) {
	backlogs := map[string]engine.Backlog{}
	for _, row := range s.search(math.MaxInt, func(r *run) bool { return r.Route != "" }) {
		so := backlogs[row.Queue]
		backlogs[row.Queue] = engine.Backlog{Queue: row.Queue, Runs: so.Runs + 1, OldestWait: max(so.OldestWait, now().Sub(row.UpdatedAt))}
	}
	return slices.Collect(maps.Values(backlogs)), nil
}

// Replicated implements [engine.Inspector].
func (*Store) Replicated(context.Context) (bool, error) { return false, nil }

// Schedules implements [engine.Inspector].
func (s *Store) Schedules(context.Context) ([]engine.Schedule, error) {
	defer s.lock()()
	return slices.SortedFunc(maps.Values(s.schedules), func(a, b engine.Schedule) int { return strings.Compare(a.Name, b.Name) }), nil
}

// DeleteSchedule implements [engine.Inspector].
func (s *Store) DeleteSchedule(_ context.Context, name string) (bool, error) {
	defer s.lock()()
	_, existed := s.schedules[name]
	delete(s.schedules, name)
	return existed, nil
}
