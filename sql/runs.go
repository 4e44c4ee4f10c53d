package sql

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

// This file is the part of an exchange that touches the run table.

func (x *exchange) addInserts() {
	if len(x.b.Inserts) == 0 {
		return
	}
	// One order for all processes keeps two transactions that insert the same uids from deadlocking.
	runs := slices.Clone(x.b.Inserts)
	slices.SortStableFunc(runs, func(a, b *store.Insert) int { return strings.Compare(a.UID, b.UID) })
	type in = *store.Insert
	params := db.InsertRunsParams{
		JobIds:     x.schema.jobIDs(),
		Ids:        column(runs, func(r in) pgtype.UUID { return toUUID(r.ID) }),
		Uids:       column(runs, func(r in) string { return r.UID }),
		Workflows:  column(runs, func(r in) string { return r.Workflow }),
		Queues:     column(runs, func(r in) string { return r.Queue }),
		ParentIds:  column(runs, func(r in) pgtype.UUID { return toOptionalUUID(r.Parent) }),
		ParentUids: column(runs, func(r in) string { return r.ParentUID }),
		Priorities: column(runs, func(r in) int16 { return int16(r.Priority) }),
		Keys:       column(runs, func(r in) string { return r.Key }),
		Statuses:   column(runs, func(r in) string { return string(r.Status) }),
		Epochs:     column(runs, func(r in) int64 { return r.Epoch }),
		Executors:  column(runs, func(r in) string { return r.Executor }),
		Versions:   column(runs, func(r in) string { return r.Version }),
		Routes:     column(runs, func(r in) string { return r.Route }),
		Helds:      column(runs, func(r in) bool { return r.NeedsAdmission }),
		Spareds:    column(runs, func(r in) bool { return r.SkipsParentCancel() }),
		Repaireds:  sparse(runs, false, func(r in) bool { return r.Repaired }),
		Lineages:   sparse(runs, pgtype.UUID{}, func(r in) pgtype.UUID { return toOptionalUUID(r.Lineage) }),
		Inboxes:    column(runs, func(r in) int32 { return int32(r.Inbox) }),
		Delays:     column(runs, func(r in) pgtype.Interval { return toOptionalInterval(r.Delay) }),
		Timeouts:   column(runs, func(r in) pgtype.Interval { return toOptionalInterval(r.Timeout) }),
		Details:    column(runs, func(r in) string { return toJSON(&r.Detail) }),
		StartedBys: column(runs, func(r in) string { return r.StartedBy }),
		Labels:     column(runs, func(r in) string { return toJSON(r.Labels) }),
		Inputs:     column(runs, func(r in) string { return string(r.Input) }),
	}
	byID := make(map[store.ID]*store.Insert, len(runs))
	for _, run := range runs {
		byID[run.ID] = run
	}
	query(&x.pipeline, func(q *db.Queries) ([]db.InsertRunsRow, error) { return q.InsertRuns(x.ctx, params) },
		func(rows []db.InsertRunsRow) error {
			for _, row := range rows {
				run := byID[row.ID.Bytes]
				run.Created, run.CreatedAt = true, row.UpdatedAt.Time
			}
			return nil
		})
}

func (x *exchange) addSaves() {
	saves := x.b.Saves
	if len(saves) == 0 {
		return
	}
	type save = *store.Save
	params := db.SaveRunsParams{
		JobIds:     x.schema.jobIDs(),
		Ids:        column(saves, func(s save) pgtype.UUID { return toUUID(s.ID) }),
		Statuses:   column(saves, func(s save) string { return string(s.Status) }),
		Epochs:     column(saves, func(s save) int64 { return s.Epoch }),
		Executors:  column(saves, func(s save) string { return s.Executor }),
		Versions:   column(saves, func(s save) string { return s.Version }),
		Routes:     column(saves, func(s save) string { return s.Route }),
		Helds:      column(saves, func(s save) bool { return s.NeedsAdmission }),
		Spareds:    column(saves, func(s save) bool { return s.SkipsParentCancel() }),
		Repaireds:  sparse(saves, false, func(s save) bool { return s.Repaired }),
		NewJobs:    column(saves, func(s save) bool { return s.NewJob }),
		WakeAts:    column(saves, func(s save) pgtype.Timestamptz { return toTime(s.WakeAt) }),
		Deadlines:  column(saves, func(s save) pgtype.Timestamptz { return toTime(s.Deadline) }),
		Cascadings: column(saves, func(s save) bool { return s.Cascade }),
		Flaggeds:   column(saves, func(s save) bool { return s.CancelledOrPaused() }),
		Inboxes:    column(saves, func(s save) int32 { return int32(s.Inbox) }),
		UpdatedAts: column(saves, func(s save) pgtype.Timestamptz { return toTime(s.UpdatedAt) }),
		QueuedAts:  column(saves, func(s save) pgtype.Timestamptz { return toTime(s.QueuedAt) }),
		Details:    column(saves, func(s save) string { return toJSON(&s.Detail) }),
		Inputs:     column(saves, func(s save) string { return string(s.Input) }),
		Results:    column(saves, func(s save) string { return string(s.Value) }),
		Errors:     column(saves, func(s save) string { return string(s.Failure) }),
	}
	x.exec(func(q *db.Queries) error { return q.SaveRuns(x.ctx, params) })
}

func (x *exchange) addCompletions() {
	all := x.b.Completions
	if len(all) == 0 {
		return
	}
	type one = *store.Completion
	params := db.CompleteRunsParams{
		Ids:        column(all, func(c one) pgtype.UUID { return toUUID(c.Was.ID) }),
		Epochs:     column(all, func(c one) int64 { return c.Was.Epoch }),
		Inboxes:    column(all, func(c one) int32 { return int32(c.Was.Inbox) }),
		Details:    column(all, func(c one) string { return toJSON(&c.Was.Detail) }),
		Statuses:   column(all, func(c one) string { return string(c.Now.Status) }),
		NewEpochs:  column(all, func(c one) int64 { return c.Now.Epoch }),
		NewDetails: column(all, func(c one) string { return toJSON(&c.Now.Detail) }),
		Results:    column(all, func(c one) string { return string(c.Now.Value) }),
	}
	query(&x.pipeline, func(q *db.Queries) ([]pgtype.UUID, error) { return q.CompleteRuns(x.ctx, params) }, func(ids []pgtype.UUID) error {
		done := make(map[store.ID]bool, len(ids))
		for _, id := range ids {
			done[id.Bytes] = true
		}
		for _, c := range all {
			c.Done = done[c.Was.ID]
		}
		return nil
	})
}

// refs is a set of runs, as the two arrays that queries take.
type refs struct {
	ids  []pgtype.UUID
	uids []string
}

func (r *refs) add(ref store.Ref) {
	if ref.ID == (store.ID{}) {
		r.uids = append(r.uids, ref.UID)
	} else {
		r.ids = append(r.ids, toUUID(ref.ID))
	}
}

// queryRefs runs the by-ID and the by-UID form of a query, where it has runs to ask about, and then
// calls use with what each found.
func queryRefs[T any](p *pipeline, wanted refs, byID func(*db.Queries, []pgtype.UUID) ([]T, error),
	byUID func(*db.Queries, []string) ([]T, error), name func(*T) store.Ref, use func(found map[store.Ref]*T) error,
) {
	found := map[store.Ref]*T{}
	keep := func(byUID, last bool) func([]T) error {
		return func(rows []T) error {
			for i := range rows {
				if ref := name(&rows[i]); byUID {
					found[store.Ref{UID: ref.UID}] = &rows[i]
				} else {
					found[store.Ref{ID: ref.ID}] = &rows[i]
				}
			}
			if !last {
				return nil
			}
			return use(found)
		}
	}
	if len(wanted.ids) > 0 {
		query(p, func(q *db.Queries) ([]T, error) { return byID(q, wanted.ids) }, keep(false, len(wanted.uids) == 0))
	}
	if len(wanted.uids) > 0 {
		query(p, func(q *db.Queries) ([]T, error) { return byUID(q, wanted.uids) }, keep(true, true))
	}
}

func nameOfState(row *db.RunState) store.Ref { return store.Ref{ID: row.ID.Bytes, UID: row.UID} }

func (x *exchange) readStates(p *pipeline, wanted refs, use func(map[store.Ref]*db.RunState) error) {
	queryRefs(p, wanted,
		func(q *db.Queries, ids []pgtype.UUID) ([]db.RunState, error) { return q.RunsByID(x.ctx, ids) },
		func(q *db.Queries, uids []string) ([]db.RunState, error) { return q.RunsByUID(x.ctx, uids) },
		nameOfState, use)
}

func (x *exchange) addLocks() {
	var wanted refs
	for _, lock := range x.b.Locks {
		wanted.add(lock.Ref)
	}
	queryRefs(&x.pipeline, wanted,
		func(q *db.Queries, ids []pgtype.UUID) ([]db.RunState, error) { return q.LockRunsByID(x.ctx, ids) },
		func(q *db.Queries, uids []string) ([]db.RunState, error) { return q.LockRunsByUID(x.ctx, uids) },
		nameOfState, x.useLocks)
}

func (x *exchange) useLocks(locked map[store.Ref]*db.RunState) error {
	var missed refs
	for _, lock := range x.b.Locks {
		state := locked[lock.Ref]
		if state == nil {
			missed.add(lock.Ref)
			continue
		}
		row, err := fromState(state)
		if err != nil {
			return err
		}
		lock.Row, lock.Exists = &row, true
	}
	// SKIP LOCKED doesn't say which rows it skipped.
	x.readStates(&x.followUp, missed, func(existing map[store.Ref]*db.RunState) error {
		for _, lock := range x.b.Locks {
			lock.Exists = lock.Exists || existing[lock.Ref] != nil
		}
		return nil
	})
	return nil
}

func (x *exchange) addLookups() {
	type parts struct {
		maxInput int32
		value    bool
	}
	partsOf := func(lookup *store.Lookup) parts {
		if !lookup.WithInput {
			return parts{value: lookup.WithValue}
		}
		return parts{cmp.Or(int32(lookup.MaxInput), math.MaxInt32), lookup.WithValue}
	}
	var all refs
	large := map[parts]refs{}
	for _, lookup := range x.b.Lookups {
		all.add(lookup.Ref)
		if wants := partsOf(lookup); wants != (parts{}) {
			wanted := large[wants]
			wanted.add(lookup.Ref)
			large[wants] = wanted
		}
	}
	x.readStates(&x.pipeline, all, func(found map[store.Ref]*db.RunState) error {
		for _, lookup := range x.b.Lookups {
			if state := found[lookup.Ref]; state != nil {
				run, err := fromFullState(state)
				if err != nil {
					return err
				}
				lookup.Run = &run
			}
		}
		return nil
	})
	type payloads = db.InputsAndResultsByIDRow
	for wants, wanted := range large {
		queryRefs(&x.pipeline, wanted, func(q *db.Queries, ids []pgtype.UUID) ([]payloads, error) {
			return q.InputsAndResultsByID(x.ctx, wants.maxInput, wants.value, ids)
		}, func(q *db.Queries, uids []string) ([]payloads, error) {
			rows, err := q.InputsAndResultsByUID(x.ctx, wants.maxInput, wants.value, uids)
			return column(rows, func(row db.InputsAndResultsByUIDRow) payloads { return payloads(row) }), err
		}, func(row *payloads) store.Ref {
			return store.Ref{ID: row.ID.Bytes, UID: row.UID}
		}, func(found map[store.Ref]*payloads) error {
			for _, lookup := range x.b.Lookups {
				if wants != partsOf(lookup) || lookup.Run == nil {
					continue
				}
				if row := found[lookup.Ref]; row != nil && row.ID.Bytes == lookup.Run.ID {
					lookup.Run.Input, lookup.Run.Value = store.Payload(row.Input), store.Payload(row.Result)
					lookup.InputBytesLeftOut = int(row.InputBytes) - len(row.Input)
				} else {
					lookup.Run = nil // Retention deleted it between the two statements.
				}
			}
			return nil
		})
	}
}

func fromState(state *db.RunState) (store.Row, error) {
	row := store.Row{
		ID: state.ID.Bytes, UID: state.UID, Workflow: state.Workflow, Queue: state.Queue, Parent: state.ParentID.Bytes,
		Priority: durabletype.Priority(state.Priority), Key: state.Key, Status: durabletype.Status(state.Status), Epoch: state.Epoch,
		Executor: state.Executor, Version: state.Version, Route: state.Route, NeedsAdmission: state.Held, Job: state.JobID.Int64,
		WakeAt: state.WakeAt.Time, Deadline: state.Deadline.Time, Cascade: state.Cascading, Inbox: int(state.Inbox),
		CreatedAt: state.CreatedAt.Time, UpdatedAt: state.UpdatedAt.Time, QueuedAt: state.QueuedAt.Time,
	}
	err := fromJSON(state.Detail, &row.Detail)
	return row, err
}

func fromFullState(state *db.RunState) (run store.Run, err error) {
	run = store.Run{ParentUID: state.ParentUID, StartedBy: state.StartedBy, Outcome: store.Outcome{Failure: store.Payload(state.Error)}}
	if run.Row, err = fromState(state); err == nil {
		err = fromJSON(state.Labels, &run.Labels)
	}
	return run, err
}
