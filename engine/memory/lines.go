package memory

import (
	"cmp"
	"container/list"
	"context"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/engine/store"
)

// lines holds the tickets and nudges of all lines.
type lines struct {
	byName  map[string]*line
	lastSeq int64
	// nudged has the time of each line's earliest nudge.
	nudged map[string]time.Time
}

// line keeps its tickets in lists, so that no change costs more for a long one.
type line struct {
	held, waiting, impatient list.List
	// elements has each ticket's element of held or waiting, and then that of impatient, if any.
	elements map[ticketKey][]*list.Element
}

type ticketKey struct {
	run   store.ID
	owner string
}

func (l *line) remove(key ticketKey) {
	for _, element := range l.elements[key] {
		// A list ignores another's element.
		l.held.Remove(element)
		l.waiting.Remove(element)
		l.impatient.Remove(element)
	}
	delete(l.elements, key)
}

func (s *lines) saveTicket(ticket store.Ticket) {
	l, key := s.byName[ticket.Line], ticketKey{ticket.Run, ticket.Owner}
	if l == nil {
		l = &line{elements: map[ticketKey][]*list.Element{}}
		s.byName[ticket.Line] = l
	}
	if l.remove(key); ticket.Seq == 0 {
		s.lastSeq++
		ticket.Seq = s.lastSeq
	}
	switch {
	case ticket.Held:
		l.elements[key] = []*list.Element{l.held.PushBack(ticket)}
	case ticket.Overlap == "":
		l.elements[key] = []*list.Element{l.waiting.PushBack(ticket)}
	default:
		l.elements[key] = []*list.Element{l.waiting.PushBack(ticket), l.impatient.PushFront(ticket)}
	}
}

func (s *lines) deleteTicket(ticket store.Ticket) {
	if l := s.byName[ticket.Line]; l != nil {
		if l.remove(ticketKey{ticket.Run, ticket.Owner}); len(l.elements) == 0 {
			delete(s.byName, ticket.Line)
		}
	}
}

func firstTickets(from *list.List, limit int) (tickets []store.Ticket) {
	for element := from.Front(); element != nil && len(tickets) < limit; element = element.Next() {
		tickets = append(tickets, element.Value.(store.Ticket))
	}
	return tickets
}

// exchange does the part of a batch that is about lines.
func (s *lines) exchange(b *store.Batch) {
	for _, in := range b.Inserts {
		if in.Created && in.Ticket != nil {
			s.saveTicket(*in.Ticket)
		}
	}
	each(b.LineLocks, func(lock *store.LineLock) { lock.Locked = true })
	each(b.NudgesDone, func(name string) { delete(s.nudged, name) })
	each(b.TicketsGone, s.deleteTicket)
	each(b.TicketSaves, s.saveTicket)
	for _, nudge := range b.Nudges {
		if due, earlier := now().Add(nudge.After), s.nudged[nudge.Line]; earlier.IsZero() || due.Before(earlier) {
			s.nudged[nudge.Line] = due
		}
	}
	for _, read := range b.Lines {
		if l := s.byName[read.Name]; l != nil {
			read.Held = firstTickets(&l.held, l.held.Len())
			read.Waiting, read.Impatient = firstTickets(&l.waiting, store.LineDepth), firstTickets(&l.impatient, store.LineDepth)
		}
	}
}

// Nudges implements [store.Finder].
func (s *Store) Nudges(_ context.Context, limit int) (nudges []store.Nudge, _ error) {
	defer s.lock()()
	at := now()
	for name, due := range s.lines.nudged {
		nudges = append(nudges, store.Nudge{Line: name, After: due.Sub(at)})
	}
	slices.SortFunc(nudges, func(a, b store.Nudge) int { return cmp.Compare(a.After, b.After) })
	return nudges[:min(limit, len(nudges))], nil
}
