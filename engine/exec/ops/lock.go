package ops

import (
	"cmp"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/sections"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// maxTickets bounds the locks that a run holds and waits for, since its row lists them.
const maxTickets = 1000

// Lock is a lock as the code asks for it.
type Lock struct {
	Name, Key string
	Size      int
	// Timeout applies unless Forever is set.
	Timeout                time.Duration
	Forever, IgnoresCancel bool
}

// Hold waits for a lock, calls code, and gives the lock up.
func Hold(b *exec.Branch, l Lock, code func() error) error {
	problem := cmp.Or(durabletype.CheckOptionalName("the lock's key", l.Key), durabletype.CheckPlaces("the lock's size", l.Size))
	if err := b.Begin("the lock's name", l.Name, problem); err != nil {
		return err
	}
	line := store.LineName(durabletype.OnLock, l.Name, l.Key)
	book, section, err := b.OpenSection(store.Rule{Line: line, Size: l.Size})
	if err != nil {
		b.End()
		return err
	}
	defer b.CloseSection(section)
	if err = l.acquire(b, book, section); err != nil {
		return err
	}
	// Code that recovered outside could neither keep the lock nor give it up, since the section's branches may be open.
	panicked, err := failure.Call(code)
	if b.Enter() == nil {
		defer b.End()
		if panicked != nil {
			return b.Panicked(panicked)
		}
		b.AwaitSection(section)
	}
	return err
}

// acquire ends the call that Hold began.
func (l *Lock) acquire(b *exec.Branch, book *sections.Book, section *sections.Section) error {
	defer b.End()
	line := section.Ticket.Line
	advance := func(op *journal.Operation) {
		var deadline time.Time
		if !l.Forever && !op.Since.IsZero() {
			deadline = op.Since.Add(l.Timeout)
		}
		switch held, mustJoin := book.Stands(section); {
		case b.Cancel(l.IgnoresCancel) != nil:
			b.Fail(op.Key, b.Cancel(false))
		case held:
			b.Record(&store.Record{Key: op.Key, Phase: store.PhaseDone})
		case mustJoin && len(book.Tickets) >= maxTickets:
			b.Fail(op.Key, durabletype.ErrTooLarge.Withf("a run holds or waits for at most %d locks at once", maxTickets))
		case mustJoin:
			b.JoinLine(section)
		case l.Timeout <= 0 || !deadline.IsZero() && !deadline.After(b.Clock()):
			b.Fail(op.Key, durabletype.ErrTimeout.Withf("the lock %s did not come free in time", strings.TrimPrefix(line, durabletype.OnLock+":")))
		case op.Since.IsZero():
			// With no timeout too, since a replay keeps the run's place in line only for a wait that it has a record of.
			b.Record(&store.Record{Key: op.Key, Phase: store.PhaseTimer, Outcome: store.PlainValue("")})
		default:
			b.Await(op, l.IgnoresCancel, exec.Blocker{Topics: []string{line}, Deadline: deadline}, func() bool {
				held, mustJoin := book.Stands(section)
				return held || mustJoin
			})
		}
	}
	request := exec.Request{Kind: durabletype.KindWait, Name: line, Topics: []string{line}, GivesWay: !l.IgnoresCancel}
	done, _ := b.Operate(&request, exec.Actions{Advance: advance, Invent: func(op *journal.Operation) exec.Invention {
		if b.Cancel(l.IgnoresCancel) != nil {
			return b.InventCancel(op)
		}
		return exec.Invention{Guessed: !l.Forever}
	}})
	section.Entered = true
	return b.Open(done.Key, done.Outcome, nil)
}
