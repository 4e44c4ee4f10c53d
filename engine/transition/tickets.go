package transition

import (
	"slices"
	"strconv"

	"github.com/datalayer/datalayer-durable/engine/store"
)

// This file is how a run joins and leaves lines, which takes no lock but its own. lines.go gives out the places.

// lineState is what the transitions of one transaction share about lines.
type lineState struct {
	// locks and read have the lines that executions are joining.
	locks map[string]*store.LineLock
	read  map[string]*store.Line
	// writes is in the order in which runs are to stand.
	writes []ticketWrite
}

type ticketWrite struct {
	store.Ticket
	gone bool
}

func without(stubs store.Stubs, place store.Place) store.Stubs {
	return slices.DeleteFunc(slices.Clone(stubs), func(stub store.Stub) bool { return stub.Place == place })
}

// setStubs counts as a message with no content, so that an execution can't park without having seen the change.
func (t *Txn) setStubs(r *Run, stubs store.Stubs) {
	r.Tickets = stubs
	r.Inbox++
	r.InboxSpent++
	t.Touch(r)
}

// saveTicket adds a run's ticket, or changes it. A place that is held for a period is no longer the run's to give up.
func (t *Txn) saveTicket(r *Run, ticket store.Ticket) {
	stubs := without(r.Tickets, ticket.Place())
	if ticket.Until.IsZero() {
		stubs = append(stubs, store.Stub{Place: ticket.Place(), Held: ticket.Held})
	}
	t.setStubs(r, stubs)
	t.lines.writes = append(t.lines.writes, ticketWrite{Ticket: ticket})
}

func (t *Txn) deleteTicket(ticket store.Ticket) {
	t.lines.writes = append(t.lines.writes, ticketWrite{Ticket: ticket, gone: true})
}

func (t *Txn) nudge(nudge store.Nudge) {
	t.Batch.Nudges = append(t.Batch.Nudges, nudge)
	t.Notify(store.Notice{Kind: store.LineMayMove})
}

// Leave gives up those of a run's places that match, whether it holds them or waits for them.
func (t *Txn) Leave(r *Run, matches func(store.Place) bool) {
	var kept store.Stubs
	for _, stub := range r.Tickets {
		if !matches(stub.Place) {
			kept = append(kept, stub)
			continue
		}
		t.deleteTicket(store.Ticket{Run: r.ID, Owner: stub.Owner, Rule: store.Rule{Line: stub.Line}})
		t.nudge(store.Nudge{Line: stub.Line})
	}
	if len(kept) < len(r.Tickets) {
		t.setStubs(r, kept)
	}
}

// LeaveRate takes a run that has been paused out of its rate's line, where it would be given a place that it can't use,
// and then begin on top of those that follow. It joins again when it is resumed.
func (t *Txn) LeaveRate(r *Run) {
	if r.AwaitsRules() && r.Rules[r.RulesPassed].Period > 0 {
		t.Leave(r, func(place store.Place) bool { return place.Line == r.Rules[r.RulesPassed].Line })
	}
}

func anyPlace(store.Place) bool { return true }

// addTickets adds the last write of each ticket to the batch.
func (t *Txn) addTickets() {
	type identity struct {
		run   store.ID
		place store.Place
	}
	last := map[identity]int{}
	for i, write := range t.lines.writes {
		last[identity{write.Run, write.Place()}] = i
	}
	for i, write := range t.lines.writes {
		switch {
		case last[identity{write.Run, write.Place()}] != i:
		case write.gone:
			t.Batch.TicketsGone = append(t.Batch.TicketsGone, write.Ticket)
		default:
			t.Batch.TicketSaves = append(t.Batch.TicketSaves, write.Ticket)
		}
	}
}

// nextTicket is for the first of its start's rules that a run has yet to pass.
func nextTicket(run *store.Row) store.Ticket {
	ticket := store.Ticket{Run: run.ID, Owner: store.StartOwner + strconv.Itoa(run.Generation), Rule: run.Rules[run.RulesPassed]}
	if run.HasPast() || run.ForkedFrom != "" {
		ticket.Overlap = "" // A repair is neither thrown away, nor a reason to cancel newer work.
	}
	return ticket
}

// holdBack reports whether a run that is due must first pass a rule, and has it stand in that rule's line.
func (t *Txn) holdBack(r *Run) bool {
	if !r.AwaitsRules() {
		return false
	}
	if r.Cancel != nil && !r.HasPast() { // It is called only to report its ending.
		t.Leave(r, anyPlace)
		r.RulesPassed = len(r.Rules)
		return false
	}
	ticket := nextTicket(&r.Row)
	if _, found := r.Tickets.Find(ticket.Place()); !found {
		t.saveTicket(r, ticket)
		t.nudge(store.Nudge{Line: ticket.Line})
	}
	return true
}

// holdBackNew is holdBack for a run that is being inserted.
func (t *Txn) holdBackNew(run *store.Insert) {
	run.Ticket = new(nextTicket(&run.Row))
	run.Tickets = store.Stubs{{Place: run.Ticket.Place()}}
	t.nudge(store.Nudge{Line: run.Ticket.Line})
}

// WithTickets makes an execution's change, if there is one, and goes on. A run that joins a line with room
// and nobody waiting holds its place at once.
func WithTickets(change *store.TicketChange, next RunStage) RunStage {
	if change == nil {
		return next
	}
	return func(t *Txn, r *Run) (Stage, error) {
		if change.Join == nil {
			t.Leave(r, func(place store.Place) bool { return slices.Contains(change.Leave, place) })
			return next(t, r)
		}
		ticket, epoch := *change.Join, r.Epoch
		lock, line := t.lockLine(ticket.Line)
		return func(t *Txn) (Stage, error) {
			switch _, found := r.Tickets.Find(ticket.Place()); {
			case r.Epoch != epoch:
				return nil, ErrFenced
			case found:
			case !lock.Locked:
				return nil, ErrBusy
			default:
				if ticket.Run, ticket.Held = r.ID, len(line.Waiting) == 0 && line.Admits(&ticket); ticket.Held {
					line.Held = append(line.Held, ticket)
				} else {
					line.Waiting = append(line.Waiting, ticket)
				}
				t.saveTicket(r, ticket)
			}
			return next(t, r)
		}, nil
	}
}

// lockLine asks for a line, once for all the transitions of the transaction.
func (t *Txn) lockLine(name string) (*store.LineLock, *store.Line) {
	s := &t.lines
	if s.locks == nil {
		s.locks, s.read = map[string]*store.LineLock{}, map[string]*store.Line{}
	}
	if s.locks[name] == nil {
		s.locks[name], s.read[name] = &store.LineLock{Line: name}, &store.Line{Name: name}
		t.Batch.LineLocks, t.Batch.Lines = append(t.Batch.LineLocks, s.locks[name]), append(t.Batch.Lines, s.read[name])
	}
	return s.locks[name], s.read[name]
}
