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
	"github.com/datalayer/datalayer-durable/engine/store"
)

// This file implements [store.Finder] and [store.Inspector].

func compareIDs(a, b store.ID) int { return slices.Compare(a[:], b[:]) }

// search returns up to limit of the open runs that match, in order of ID.
func (s *Store) search(limit int, match func(*run) bool) (rows []store.Row) {
	defer s.lock()()
	for _, r := range s.open {
		if match(r) {
			rows = append(rows, r.Row)
		}
	}
	slices.SortFunc(rows, func(a, b store.Row) int { return compareIDs(a.ID, b.ID) })
	return rows[:min(limit, len(rows))]
}

func (s *Store) searchIDs(limit int, match func(*run) bool) (ids []store.ID) {
	for _, row := range s.search(limit, match) {
		ids = append(ids, row.ID)
	}
	return ids
}

// Due implements [store.Finder].
func (s *Store) Due(_ context.Context, limit int) (due store.Due, err error) {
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

// Cascading implements [store.Finder].
func (s *Store) Cascading(_ context.Context, limit int) ([]store.Row, error) {
	return s.search(limit, func(r *run) bool { return r.Cascade }), nil
}

// WithChores implements [store.Finder].
func (s *Store) WithChores(_ context.Context, limit int) (runs []store.Row, _ error) {
	defer s.lock()()
	for _, r := range s.chores {
		if len(runs) < limit {
			runs = append(runs, r.Row)
		}
	}
	return runs, nil
}

// ChildrenToCancel implements [store.Finder].
func (s *Store) ChildrenToCancel(_ context.Context, parent, after store.ID, limit int) ([]store.ID, error) {
	return s.searchIDs(limit, func(r *run) bool {
		return r.Parent == parent && !r.Status.Ended() && !r.SkipsParentCancel() && compareIDs(r.ID, after) > 0
	}), nil
}

// ChildrenToEnd implements [store.Finder].
func (s *Store) ChildrenToEnd(_ context.Context, parent, after store.ID, limit int) ([]store.ID, error) {
	return s.searchIDs(limit, func(r *run) bool {
		return r.Parent == parent && !r.Status.Ended() && r.OnParentEnd != "" && compareIDs(r.ID, after) > 0
	}), nil
}

// Owned implements [store.Finder].
func (s *Store) Owned(_ context.Context, executor string) ([]store.Row, error) {
	return s.search(math.MaxInt, func(r *run) bool { return r.Executor == executor }), nil
}

// Orphans implements [store.Finder].
func (s *Store) Orphans(_ context.Context, limit int) ([]store.Row, error) {
	return s.search(limit, func(r *run) bool { return r.Status == durabletype.Running && s.executors[r.Executor].ID == "" }), nil
}

// Stranded implements [store.Finder].
func (s *Store) Stranded(_ context.Context, served func(store.Lane) bool, patience time.Duration, limit int) ([]store.ID, error) {
	return s.searchIDs(limit, func(r *run) bool {
		lane := store.Lane{Queue: r.Queue, Route: r.Route}
		return lane.Pinned() && !served(lane) ||
			r.NeedsAdmission && s.queues[r.Queue] == nil ||
			r.Job != 0 && !r.fetchedAt.IsZero() && now().Sub(r.fetchedAt) > patience
	}), nil
}

// QueuesToAdmit implements [store.Finder].
func (s *Store) QueuesToAdmit(context.Context) ([]string, error) {
	defer s.lock()()
	return slices.Collect(maps.Keys(s.queues)), nil
}

// Compact implements [store.Finder]. A fetch has already dropped the spent jobs.
func (*Store) Compact(context.Context) error { return nil }

// Purge implements [store.Finder].
func (s *Store) Purge(_ context.Context, age time.Duration, limit int) (deleted int, err error) {
	defer s.lock()()
	for _, r := range s.runs {
		if deleted < limit && now().Sub(r.UpdatedAt) > age {
			deleted += s.delete(r)
		}
	}
	return deleted, nil
}

// Delete implements [store.Finder].
func (s *Store) Delete(_ context.Context, runs []store.Run) (deleted int, err error) {
	defer s.lock()()
	for _, read := range runs {
		if r := s.runs[read.ID]; r != nil && r.UpdatedAt.Equal(read.UpdatedAt) {
			deleted += s.delete(r)
		}
	}
	return deleted, nil
}

// delete counts the run if it was free to go.
func (s *Store) delete(r *run) int {
	if s.open[r.ID] != nil || s.chores[r.ID] != nil {
		return 0
	}
	delete(s.runs, r.ID)
	delete(s.byUID, r.UID)
	s.forgetKeys(r)
	return 1
}

// SetLimits implements [store.Finder].
func (s *Store) SetLimits(_ context.Context, queue string, limits durabletype.Limits, from []durabletype.Executor) (bool, error) {
	defer s.lock()()
	for id, x := range s.executors {
		if slices.Contains(x.Queues, queue) && !slices.ContainsFunc(from, func(known durabletype.Executor) bool { return known.ID == id }) {
			return false, nil
		}
	}
	if limits == (durabletype.Limits{}) {
		delete(s.queues, queue)
		return true, nil
	}
	s.queues[queue] = cmp.Or(s.queues[queue], &limitedQueue{})
	s.queues[queue].limits = limits
	return true, nil
}

// Timeline implements [store.Inspector].
func (s *Store) Timeline(_ context.Context, q store.TimelineQuery) (records []store.Record, signals []store.Signal, err error) {
	defer s.lock()()
	r := s.holder(q.Run)
	if r == nil {
		return nil, nil, nil
	}
	trim := func(value *store.Payload) {
		if len(*value) > q.MaxValue {
			*value = store.LeftOut(len(*value))
		}
	}
	end, _ := r.recordAt(q.Before)
	for _, record := range r.records[max(0, end-q.Limit):end] {
		trim(&record.Value)
		records = append(records, record)
	}
	taken := map[int]bool{}
	for _, record := range r.records {
		taken[record.Message] = record.Phase != store.PhaseVoid
	}
	for _, message := range r.messages {
		if trim(&message.Value); store.IsSent(message.Topic) {
			signals = append(signals, store.Signal{Message: message, Taken: taken[message.Seq]})
		}
	}
	return records, signals[max(0, len(signals)-q.Limit):], nil
}

// ReadPublications implements [store.Inspector].
func (s *Store) ReadPublications(_ context.Context, id store.ID, kind store.PublicationKind, name string, after, limit int) ([]store.Publication, error) {
	defer s.lock()()
	r := s.runs[id]
	if r == nil {
		return nil, nil
	}
	published := r.published[publishedName{kind, name}]
	from := sort.Search(len(published), func(i int) bool { return published[i].Offset > after })
	to := from
	for size := 0; to < min(from+limit, len(published)) && size < store.PageBytes; to++ {
		size += len(published[to].Value)
	}
	return slices.Clone(published[from:to]), nil
}

// PublishedNames implements [store.Inspector].
func (s *Store) PublishedNames(_ context.Context, id store.ID, kind store.PublicationKind, limit int) (names []string, _ error) {
	defer s.lock()()
	if r := s.runs[id]; r != nil {
		for published := range r.published {
			if published.kind == kind && len(names) < limit {
				names = append(names, published.name)
			}
		}
	}
	return names, nil
}

// Backlogs implements [store.Inspector].
func (s *Store) Backlogs(context.Context) ([]durabletype.Backlog, error) {
	backlogs := map[[2]string]durabletype.Backlog{}
	for _, row := range s.search(math.MaxInt, func(r *run) bool { return r.Route != "" }) {
		key := [2]string{row.Queue, row.Workflow}
		so := backlogs[key]
		backlogs[key] = durabletype.Backlog{Queue: row.Queue, Workflow: row.Workflow, Runs: so.Runs + 1, OldestWait: max(so.OldestWait, now().Sub(row.UpdatedAt))}
	}
	return slices.Collect(maps.Values(backlogs)), nil
}

// Replicated implements [store.Inspector].
func (*Store) Replicated(context.Context) (bool, error) { return false, nil }

// Schedules implements [store.Inspector].
func (s *Store) Schedules(context.Context) ([]store.Schedule, error) {
	defer s.lock()()
	return slices.SortedFunc(maps.Values(s.schedules), func(a, b store.Schedule) int { return strings.Compare(a.Name, b.Name) }), nil
}

// DeleteSchedule implements [store.Inspector].
func (s *Store) DeleteSchedule(_ context.Context, name string) (bool, error) {
	defer s.lock()()
	_, existed := s.schedules[name]
	delete(s.schedules, name)
	return existed, nil
}

// Stalled implements [store.Finder].
func (s *Store) Stalled(_ context.Context, afterTime time.Time, afterID store.ID, limit int) ([]store.Row, error) {
	order := func(a, b store.Row) int { return cmp.Or(a.UpdatedAt.Compare(b.UpdatedAt), compareIDs(a.ID, b.ID)) }
	rows := s.search(math.MaxInt, func(r *run) bool {
		return r.Status == store.Stalled && order(r.Row, store.Row{UpdatedAt: afterTime, ID: afterID}) > 0
	})
	slices.SortFunc(rows, order)
	return rows[:min(limit, len(rows))], nil
}

// CountStalled implements [store.Inspector].
func (s *Store) CountStalled(context.Context) (map[string]int, error) {
	counts := map[string]int{}
	for _, row := range s.search(math.MaxInt, func(r *run) bool { return r.Status == store.Stalled }) {
		counts[row.Workflow]++
	}
	return counts, nil
}
