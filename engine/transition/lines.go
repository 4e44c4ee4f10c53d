package transition

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

const (
	// linesPerPass bounds the lines that one transaction moves.
	linesPerPass = 64
	// busyLinePause is the wait before another try at a line that was locked, or one of whose runs was.
	busyLinePause = 10 * time.Millisecond
)

// MoveLines gives out the places of the lines that have been nudged, and returns how long it is until the next nudge.
func (r *Runner) MoveLines(ctx context.Context) (time.Duration, error) {
	nudges, err := r.Store.Nudges(ctx, BatchSize)
	next := r.IdlePoll
	var names []string
	for _, nudge := range nudges {
		if nudge.After > 0 {
			next = min(next, nudge.After)
		} else if len(names) < linesPerPass && !slices.Contains(names, nudge.Line) {
			names = append(names, nudge.Line)
		}
	}
	if err != nil || len(names) == 0 {
		return next, err
	}
	var lines []*store.Line
	// Alone, since a transition that shared the lock of a line or of a run would act on what it had read before.
	err = r.WriteAlone(ctx, func(t *Txn) (Stage, error) {
		lines = nil
		for _, name := range names {
			t.Batch.LineLocks = append(t.Batch.LineLocks, &store.LineLock{Line: name})
		}
		locks := t.Batch.LineLocks
		return func(t *Txn) (Stage, error) {
			for _, lock := range locks {
				if lock.Locked {
					// A change that the read misses leaves a nudge that this misses too.
					t.Batch.NudgesDone = append(t.Batch.NudgesDone, lock.Line)
					lines = append(lines, &store.Line{Name: lock.Line})
				}
			}
			t.Batch.Lines = lines
			return moveAll(lines), nil
		}, nil
	})
	if err != nil || len(lines) == 0 {
		return busyLinePause, err
	}
	return 0, nil
}

// moveAll locks the runs that the lines may change, then the parents of those that may end, and moves each line.
func moveAll(lines []*store.Line) Stage {
	return func(t *Txn) (Stage, error) {
		var mayEnd []store.Ticket
		for _, line := range lines {
			t.expire(line)
			ahead := store.Line{Held: slices.Clone(line.Held)}
			for i := 0; i < len(line.Waiting) && ahead.Admits(&line.Waiting[i]); i++ {
				t.Lock(store.Ref{ID: line.Waiting[i].Run})
				ahead.Held = append(ahead.Held, line.Waiting[i])
			}
			_, replaced := replacement(line)
			mayEnd = append(append(mayEnd, line.Impatient...), replaced...)
		}
		for _, ticket := range mayEnd {
			t.Lock(store.Ref{ID: ticket.Run})
		}
		move := func(t *Txn) (Stage, error) {
			for _, line := range lines {
				(&mover{Txn: t, line: line}).move()
			}
			return nil, nil
		}
		return func(t *Txn) (Stage, error) {
			for _, ticket := range mayEnd {
				if r := t.rows[ticket.Run]; r != nil && r.Parent != (store.ID{}) {
					t.Lock(store.Ref{ID: r.Parent})
				}
			}
			if len(t.Batch.Locks) > 0 {
				return move, nil
			}
			return move(t)
		}, nil
	}
}

func (t *Txn) expire(line *store.Line) {
	line.Held = slices.DeleteFunc(line.Held, func(ticket store.Ticket) bool {
		expired := !ticket.Until.IsZero() && !ticket.Until.After(t.Now)
		if expired {
			t.deleteTicket(ticket)
		}
		return expired
	})
}

// replacement returns the newest ticket that replaces others, if any, and those that it replaces.
func replacement(line *store.Line) (newest *store.Ticket, replaced []store.Ticket) {
	at := slices.IndexFunc(line.Impatient, func(ticket store.Ticket) bool { return ticket.Overlap == durabletype.OverlapReplace })
	if at < 0 {
		return nil, nil
	}
	newest, replaced = &line.Impatient[at], slices.Clone(line.Held)
	for _, ticket := range line.Waiting {
		if ticket.Seq < newest.Seq {
			replaced = append(replaced, ticket)
		}
	}
	return newest, replaced
}

// mover moves one locked line.
type mover struct {
	*Txn
	line *store.Line
	// unfinished is set if there may be more to do, and busy if that is because of another's lock.
	unfinished, busy bool
}

func (m *mover) move() {
	if newest, replaced := replacement(m.line); newest != nil {
		if r, _ := m.runOf(newest); r != nil {
			for i := range replaced {
				m.cancel(&replaced[i], durabletype.Cancellation{Reason: fmt.Sprintf("the run %q replaced it", r.UID)})
			}
		}
	}
	if m.busy {
		m.nudge(store.Nudge{Line: m.line.Name, After: busyLinePause}) // One that is to be replaced must not begin.
		return
	}
	waiting := m.admit()
	for i, ticket := range m.line.Impatient {
		held := slices.ContainsFunc(m.line.Held, func(held store.Ticket) bool { return held.Seq == ticket.Seq })
		if ticket.Overlap == durabletype.OverlapSkip && !held && !m.line.Admits(&ticket) {
			m.cancel(&m.line.Impatient[i], durabletype.Cancellation{Skipped: true})
		}
	}
	switch held := m.line.Held; {
	case m.busy:
		m.nudge(store.Nudge{Line: m.line.Name, After: busyLinePause})
	case m.unfinished:
		m.nudge(store.Nudge{Line: m.line.Name})
	case len(held) > 0 && !held[0].Until.IsZero():
		byExpiry := func(a, b store.Ticket) int { return a.Until.Compare(b.Until) }
		next := slices.MaxFunc(held, byExpiry) // With nobody waiting, one look clears the line.
		if waiting {
			next = slices.MinFunc(held, byExpiry)
		}
		m.nudge(store.Nudge{Line: m.line.Name, After: next.Until.Sub(m.Now)})
	}
}

// admit gives out places in order, and reports whether anyone may be left waiting.
func (m *mover) admit() (waiting bool) {
	for _, ticket := range m.line.Waiting {
		if !m.line.Admits(&ticket) {
			return true
		}
		r, gone := m.runOf(&ticket)
		if gone {
			continue
		} else if r == nil {
			return true
		}
		if ticket.Held = true; ticket.Period > 0 {
			ticket.Until = m.Now.Add(ticket.Period)
		}
		m.line.Held = append(m.line.Held, ticket)
		if m.saveTicket(r, ticket); !ticket.Place().ForLock() {
			r.RulesPassed++
		}
		m.Alert(r)
	}
	m.unfinished = m.unfinished || len(m.line.Waiting) == store.LineDepth
	return m.unfinished
}

// runOf returns a ticket's run if that is locked and still has the ticket.
func (m *mover) runOf(ticket *store.Ticket) (_ *Run, gone bool) {
	ref := store.Ref{ID: ticket.Run}
	if m.rows[ref.ID] == nil && m.locks[ref] == nil {
		m.unfinished = true
		return nil, false
	}
	r, err := m.Locked(ref)
	if errors.Is(err, ErrBusy) {
		m.busy = true
		return nil, false
	}
	if r != nil {
		if _, found := r.Tickets.Find(ticket.Place()); found {
			return r, false
		}
	}
	// It has left since the line was read, or a program that knows no lines has changed its row.
	m.deleteTicket(*ticket)
	m.unfinished = true
	if r != nil {
		m.Alert(r)
	}
	return nil, true
}

func (m *mover) cancel(ticket *store.Ticket, request durabletype.Cancellation) {
	switch r, _ := m.runOf(ticket); {
	case r == nil:
	case m.CancelEnds(r) && m.parentBusy(r):
		m.busy = true
	default:
		m.Cancel(r, request)
	}
}
