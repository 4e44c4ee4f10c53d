// Package sections matches the locked sections that a run's code is in with the tickets that its row has.
//
// The journal says that the code got into a section, and the row says whether the run holds the lock now. They differ
// after a retry, a fork or a change to the code, so each new operation in a section first asks what is missing.
// Leaving has no record: a ticket is given up when no open section needs it.
package sections

import (
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Section is the code that runs under a lock, with the branches that it starts.
type Section struct {
	Ticket store.Ticket
	Closed bool
	// Entered is set once the wait for the lock is over.
	Entered bool
	// Joined is set if this very section made the ticket, which otherwise may be that of a later one.
	Joined bool
	// Outer is the section around it, if any.
	Outer *Section
}

// Within reports whether a section, which may be nil, is another or lies inside it.
func (s *Section) Within(other *Section) bool {
	for s != nil && s != other {
		s = s.Outer
	}
	return s != nil
}

// Book is what an execution knows of its run's locks.
type Book struct {
	// Tickets are the row's, as of its Inbox count asOf.
	Tickets store.Stubs
	asOf    int
	// open has the places that sections need, and leaving those that are being given up.
	open, leaving map[store.Place]bool
}

// Learn reports whether a row has news.
func (b *Book) Learn(row *store.Row) bool {
	if row.Inbox < b.asOf {
		return false
	}
	changed := !slices.Equal(b.Tickets, row.Tickets)
	b.Tickets, b.asOf = row.Tickets, row.Inbox
	return changed
}

// Open begins a section of a branch, inside another or nil.
func (b *Book) Open(outer *Section, branch string, rule store.Rule) (*Section, error) {
	for s := outer; s != nil; s = s.Outer {
		if s.Ticket.Line == rule.Line {
			return outer, durabletype.ErrMisuse.Withf("%s is asked for inside the code that holds it, which would wait for itself", rule.Line)
		}
	}
	s := &Section{Ticket: store.Ticket{Owner: branch, Rule: rule}, Outer: outer}
	set(&b.open, s.Ticket.Place())
	return s, nil
}

// Close ends a section.
func (b *Book) Close(s *Section) {
	s.Closed = true
	delete(b.open, s.Ticket.Place())
}

// Stands reports whether the run holds a section's lock, and whether it must join the line for it.
// Neither is so while it waits in the line, or is leaving it.
func (b *Book) Stands(s *Section) (held, mustJoin bool) {
	place := s.Ticket.Place()
	held, found := b.Tickets.Find(place)
	return held && !b.leaving[place], !found && !b.leaving[place]
}

// Missing returns the outermost section, from s outwards, that the code is inside without the lock, or nil.
func (b *Book) Missing(s *Section) (missing *Section) {
	for ; s != nil; s = s.Outer {
		if held, _ := b.Stands(s); !held && s.Entered && !s.Closed {
			missing = s
		}
	}
	return missing
}

// Leave has write give up the tickets that no open section needs: only that of a section, or all if that is nil.
// The book may be used while write is under way.
func (b *Book) Leave(only *Section, write func(*store.TicketChange)) (left bool) {
	var places []store.Place
	for _, stub := range b.Tickets {
		if place := stub.Place; (only == nil || place == only.Ticket.Place()) && place.ForLock() && !b.open[place] && !b.leaving[place] {
			places = append(places, place)
			set(&b.leaving, place)
		}
	}
	if len(places) == 0 {
		return false
	}
	write(&store.TicketChange{Leave: places})
	for _, place := range places {
		delete(b.leaving, place)
	}
	return true
}

// set adds to a map that most runs never need.
func set(m *map[store.Place]bool, place store.Place) {
	if *m == nil {
		*m = map[store.Place]bool{}
	}
	(*m)[place] = true
}
