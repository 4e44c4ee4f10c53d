package sql

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

// This file is what touches the lines of locks, turns and rates.

func (x *exchange) addLineLocks() {
	locks := x.b.LineLocks
	if len(locks) == 0 {
		return
	}
	query(&x.pipeline, func(q *db.Queries) ([]string, error) {
		return q.LockLines(x.ctx, column(locks, func(lock *store.LineLock) string { return lock.Line }), x.schema.workerPrefix()+"line ")
	}, func(locked []string) error {
		for _, lock := range locks {
			lock.Locked = slices.Contains(locked, lock.Line)
		}
		return nil
	})
}

func ticketID(t store.Ticket) pgtype.UUID { return toUUID(store.DerivedID(t.Run, t.Line, t.Owner)) }

// addLines reads in a later statement than the one that took the locks, so it sees every place that was given out before.
func (x *exchange) addLines() {
	b := x.b
	var added []store.Ticket
	var inboxes []int32
	for _, run := range b.Inserts {
		if run.Ticket != nil {
			added, inboxes = append(added, *run.Ticket), append(inboxes, int32(run.Inbox))
		}
	}
	if len(b.NudgesDone) > 0 {
		x.exec(func(q *db.Queries) error { return q.DeleteNudges(x.ctx, b.NudgesDone) })
	}
	if len(b.TicketsGone) > 0 {
		x.exec(func(q *db.Queries) error { return q.DeleteTickets(x.ctx, column(b.TicketsGone, ticketID)) })
	}
	x.saveTickets(append(added, b.TicketSaves...), inboxes)
	if len(b.Nudges) > 0 {
		lines := column(b.Nudges, func(n store.Nudge) string { return n.Line })
		afters := column(b.Nudges, func(n store.Nudge) pgtype.Interval { return toInterval(n.After) })
		x.exec(func(q *db.Queries) error { return q.AddNudges(x.ctx, lines, afters) })
	}
	if len(b.Lines) > 0 {
		x.readLines()
	}
}

// saveTickets takes the inbox counts of the first tickets' runs, which are new.
func (x *exchange) saveTickets(tickets []store.Ticket, inboxes []int32) {
	if len(tickets) == 0 {
		return
	}
	type ticket = store.Ticket
	params := db.SaveTicketsParams{
		Ids:      column(tickets, ticketID),
		RunIds:   column(tickets, func(t ticket) pgtype.UUID { return toUUID(t.Run) }),
		Lines:    column(tickets, func(t ticket) string { return t.Line }),
		Owners:   column(tickets, func(t ticket) string { return t.Owner }),
		Sizes:    column(tickets, func(t ticket) int32 { return int32(t.Size) }),
		Periods:  column(tickets, func(t ticket) int64 { return int64(t.Period) }),
		Policies: column(tickets, func(t ticket) string { return string(t.Overlap) }),
		Helds:    column(tickets, func(t ticket) bool { return t.Held }),
		Untils:   column(tickets, func(t ticket) pgtype.Timestamptz { return toTime(t.Until) }),
		Inboxes:  inboxes,
	}
	x.exec(func(q *db.Queries) error { return q.SaveTickets(x.ctx, params) })
}

func (x *exchange) readLines() {
	names := column(x.b.Lines, func(line *store.Line) string { return line.Name })
	slices.Sort(names)
	names = slices.Compact(names)
	query(&x.pipeline, func(q *db.Queries) ([]db.ReadLinesRow, error) { return q.ReadLines(x.ctx, names, store.LineDepth) }, func(rows []db.ReadLinesRow) error {
		found := map[string]store.Line{}
		for _, row := range rows {
			line, ticket := found[row.Line], store.Ticket{
				Run: row.RunID.Bytes, Owner: row.Owner, Seq: row.Seq, Held: row.Held, Until: row.Until.Time,
				Rule: store.Rule{Line: row.Line, Size: int(row.Size), Period: time.Duration(row.PeriodNs), Overlap: durabletype.Overlap(row.Overlap)},
			}
			switch {
			case row.Impatient:
				line.Impatient = append(line.Impatient, ticket)
			case row.Held:
				line.Held = append(line.Held, ticket)
			default:
				line.Waiting = append(line.Waiting, ticket)
			}
			found[row.Line] = line
		}
		for _, line := range x.b.Lines {
			line.Held, line.Waiting, line.Impatient = found[line.Name].Held, found[line.Name].Waiting, found[line.Name].Impatient
		}
		return nil
	})
}

// Nudges implements [store.Finder].
func (s *Store) Nudges(ctx context.Context, limit int) ([]store.Nudge, error) {
	rows, err := fetch(ctx, s.schema, s.pool, s.tune(ctx), func(q *db.Queries) ([]db.FirstNudgesRow, error) { return q.FirstNudges(ctx, int32(limit)) })
	return column(rows, func(row db.FirstNudgesRow) store.Nudge {
		return store.Nudge{Line: row.Line, After: row.DueAt.Time.Sub(row.Now.Time)}
	}), err
}
