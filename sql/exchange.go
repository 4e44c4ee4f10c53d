package sql

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

// exchange turns an [engine.Batch] into queries.
type exchange struct {
	pipeline
	ctx context.Context
	b   *engine.Batch
	// rung lists the queues that get a job.
	rung []string
	// followUp holds the queries that only the first answers can call for.
	followUp pipeline
}

func (s *Store) newExchange(ctx context.Context, batch *engine.Batch) *exchange {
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
	x.addInserts()
	x.addAppends()
	x.addLocks()
	x.addGates()
	x.addScheduleLocks()
	if len(b.Locks)+len(b.Gates)+len(b.ScheduleLocks) > 0 {
		query(&x.pipeline, func(q *db.Queries) (pgtype.Timestamptz, error) { return q.Now(x.ctx) },
			func(now pgtype.Timestamptz) error { b.Now = now.Time; return nil })
	}
	x.addDeliveries()
	x.addPosts()
	for _, reset := range b.Resets {
		keep := column(reset.Keep, func(seq int) int32 { return int32(seq) })
		x.exec(func(q *db.Queries) error {
			return q.ResetRun(x.ctx, toUUID(reset.Run), int32(reset.Through), keep, engine.OnceKeyPrefix)
		})
	}
	x.addSaves()
	for _, gate := range b.GateSaves {
		x.exec(func(q *db.Queries) error { return q.SaveQueue(x.ctx, toJSON(gate.Recent), gate.Queue) })
	}
	for _, s := range b.ScheduleSaves {
		x.exec(func(q *db.Queries) error { return q.PutSchedule(x.ctx, s.Name, toTime(s.DueAt), toJSON(s)) })
	}
	x.addReceipts()
	x.addHistories()
	x.addLookups()
	x.addFleet()
}

func (x *exchange) ring(queue string) {
	if !slices.Contains(x.rung, queue) {
		x.rung = append(x.rung, queue)
	}
}

func (x *exchange) addGates() {
	for _, gate := range x.b.Gates {
		query(&x.pipeline, func(q *db.Queries) ([]db.LockQueueRow, error) { return q.LockQueue(x.ctx, gate.Queue) },
			func(rows []db.LockQueueRow) error {
				if gate.Locked = len(rows) > 0; !gate.Locked {
					return nil
				}
				if err := fromJSON(rows[0].Limits, &gate.Limits); err != nil {
					return err
				}
				x.readGate(gate)
				return fromJSON(rows[0].Recent, &gate.Recent)
			})
	}
}

// readGate counts in later statements than the one that took the lock, so it sees every admission before.
func (x *exchange) readGate(gate *engine.Gate) {
	gate.Running = map[string]int{}
	query(&x.followUp, func(q *db.Queries) ([]db.RunningByKeyRow, error) { return q.RunningByKey(x.ctx, gate.Queue) },
		func(rows []db.RunningByKeyRow) error {
			for _, row := range rows {
				gate.Running[row.Key] = int(row.Runs)
			}
			return nil
		})
	for _, begun := range []bool{false, true} {
		query(&x.followUp, func(q *db.Queries) ([]db.HeldRunsRow, error) {
			if gate.Limits.PerKey == 0 {
				return q.HeldRuns(x.ctx, gate.Queue, begun, gate.Routes, int32(gate.Room))
			}
			rows, err := q.HeldRunsByKey(x.ctx, db.HeldRunsByKeyParams{
				Queue: gate.Queue, Begun: begun, Routes: gate.Routes, Room: int32(gate.Room),
				PerKey: int32(min(gate.Room, gate.Limits.PerKey)), FromKey: gate.FromKey, KeyCount: int32(gate.Keys),
			})
			return column(rows, func(row db.HeldRunsByKeyRow) db.HeldRunsRow { return db.HeldRunsRow(row) }), err
		}, func(rows []db.HeldRunsRow) error {
			for _, row := range rows {
				gate.Candidates = append(gate.Candidates, engine.Candidate{
					ID: row.ID.Bytes, Key: row.Key, Priority: durabletype.Priority(row.Priority), Since: row.QueuedAt.Time, Begun: begun,
				})
			}
			return nil
		})
	}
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

func fromSchedule(row *db.Schedule) (engine.Schedule, error) {
	schedule := engine.Schedule{Name: row.Name, DueAt: row.DueAt.Time}
	err := fromJSON(row.Definition, &schedule)
	return schedule, err
}

func (x *exchange) addFleet() {
	fleet := x.b.Fleet
	if fleet == nil {
		return
	}
	query(&x.pipeline, func(q *db.Queries) ([]string, error) { return q.LimitedQueues(x.ctx) }, into(&fleet.Limited))
	query(&x.pipeline, func(q *db.Queries) ([]db.ExecutorsRow, error) { return q.Executors(x.ctx) },
		func(rows []db.ExecutorsRow) error {
			fleet.Executors = column(rows, func(row db.ExecutorsRow) durabletype.Executor {
				return durabletype.Executor{
					ID: row.ID, Name: row.Name, Version: row.Version, Queues: row.Queues, Workflows: row.Workflows,
					Draining: row.Draining, DeadAfter: fromInterval(row.DeadAfter),
					StartedAt: row.StartedAt.Time, LastSeen: row.LastSeen.Time, Silent: row.Silent,
				}
			})
			return nil
		})
}
