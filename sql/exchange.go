package sql

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

// exchange turns a [store.Batch] into queries.
type exchange struct {
	pipeline
	ctx context.Context
	b   *store.Batch
	// queued lists the runs that get a job.
	queued []*store.Row
	// followUp holds the queries that only the first answers can call for.
	followUp pipeline
}

func (s *Store) newExchange(ctx context.Context, batch *store.Batch) *exchange {
	return &exchange{pipeline: pipeline{schema: s.schema}, followUp: pipeline{schema: s.schema}, ctx: ctx, b: batch}
}

func (x *exchange) complete(conn batchSender) error {
	if err := x.send(x.ctx, conn); err != nil {
		return err
	}
	return x.followUp.send(x.ctx, conn)
}

// addBatch adds the batch's queries, in the order that it promises.
func (x *exchange) addBatch() {
	b := x.b
	for _, run := range b.Renames {
		x.exec(func(q *db.Queries) error { return q.RenameRun(x.ctx, run.UID, toUUID(run.ID)) })
	}
	x.addInserts()
	x.addAppends()
	x.addCompletions()
	x.addHandovers()
	x.addLocks()
	x.addQueueLocks()
	x.addScheduleLocks()
	x.addLineLocks()
	if len(b.Locks)+len(b.QueueLocks)+len(b.ScheduleLocks)+len(b.LineLocks) > 0 {
		x.addNow()
	}
	x.addMoves()
	x.addDeliveries()
	x.addPublications()
	for _, trim := range b.Trims {
		x.exec(func(q *db.Queries) error { return q.TrimStream(x.ctx, toUUID(trim.Run), trim.Name, int64(trim.Keep)) })
	}
	for _, round := range b.NewRounds {
		spent := column(round.Spent, func(seq int) int32 { return int32(seq) })
		x.exec(func(q *db.Queries) error { return q.BeginRound(x.ctx, toUUID(round.Run), spent, store.OnceKeyPrefix) })
	}
	x.addSaves()
	x.addJobs()
	if len(b.ChoresDone) > 0 {
		x.exec(func(q *db.Queries) error { return q.RemoveChores(x.ctx, column(b.ChoresDone, toUUID)) })
	}
	if len(b.Chores) > 0 {
		x.exec(func(q *db.Queries) error { return q.AddChores(x.ctx, column(b.Chores, toUUID)) })
	}
	for _, queue := range b.QueueSaves {
		x.exec(func(q *db.Queries) error { return q.SaveQueue(x.ctx, toJSON(queue.Recent), queue.Queue) })
	}
	for _, s := range b.ScheduleSaves {
		x.exec(func(q *db.Queries) error { return q.PutSchedule(x.ctx, s.Name, toTime(s.DueAt), toJSON(s)) })
	}
	x.addLines()
	x.addReceipts()
	x.addHistories()
	x.addLookups()
	x.addFleet()
}

func (x *exchange) addNow() {
	query(&x.pipeline, func(q *db.Queries) (pgtype.Timestamptz, error) { return q.Now(x.ctx) },
		func(now pgtype.Timestamptz) error { x.b.Now = now.Time; return nil })
}

func (x *exchange) addScheduleLocks() {
	for _, lock := range x.b.ScheduleLocks {
		query(&x.pipeline, func(q *db.Queries) ([]db.Schedule, error) {
			if lock.Name == "" {
				return q.LockDueSchedules(x.ctx)
			}
			return q.LockSchedule(x.ctx, lock.Name)
		}, func(rows []db.Schedule) (err error) {
			lock.Schedules, err = convert(rows, fromSchedule)
			return err
		})
	}
}

func fromSchedule(row *db.Schedule) (store.Schedule, error) {
	schedule := store.Schedule{Name: row.Name, DueAt: row.DueAt.Time}
	err := fromJSON(row.Definition, &schedule)
	return schedule, err
}

func (x *exchange) addFleet() {
	fleet := x.b.Fleet
	if fleet == nil {
		return
	}
	query(&x.pipeline, func(q *db.Queries) ([]db.LimitedQueuesRow, error) { return q.LimitedQueues(x.ctx) },
		func(rows []db.LimitedQueuesRow) error {
			fleet.Limited = map[string]durabletype.Limits{}
			for _, row := range rows {
				var limits durabletype.Limits
				if err := fromJSON(row.Limits, &limits); err != nil {
					return err
				}
				fleet.Limited[row.Name] = limits
			}
			return nil
		})
	query(&x.pipeline, func(q *db.Queries) ([]db.ExecutorsRow, error) { return q.Executors(x.ctx) },
		func(rows []db.ExecutorsRow) (err error) {
			fleet.Executors, err = convert(rows, fromHeartbeat)
			return err
		})
}

func fromHeartbeat(row *db.ExecutorsRow) (durabletype.Executor, error) {
	x := durabletype.Executor{
		ID: row.ID, Name: row.Name, Version: row.Version, Build: row.Build, Queues: row.Queues, Workflows: row.Workflows,
		Draining: row.Draining, DeadAfter: fromInterval(row.DeadAfter),
		StartedAt: row.StartedAt.Time, LastSeen: row.LastSeen.Time, Silent: row.Silent,
	}
	err := cmp.Or(fromJSON(row.Signals, &x.Signals), fromJSON(row.Limits, &x.Limits))
	return x, err
}
