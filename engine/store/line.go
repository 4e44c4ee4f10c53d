package store

import (
	"net/url"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// A line is the runs that hold, or wait for, the places of one lock, one turn or one rate.
// It is stored only as its tickets, so one that is idle leaves nothing.

// LineName names the line of a key. Its kind is that of the [durabletype.Condition] of those who wait in it.
func LineName(kind, scope, key string) string {
	if key != "" {
		key = "/" + key
	}
	return kind + ":" + url.PathEscape(scope) + key
}

// Rule is the terms on which a run stands in a line.
type Rule struct {
	Line string `json:"line"`
	// Size is how many may hold places at once.
	Size int `json:"size"`
	// Period, if not zero, is how long a place is held, whatever becomes of the run.
	Period time.Duration `json:"period,omitzero"`
	// Overlap is empty for a run that waits. Otherwise it skips its turn, or replaces those ahead.
	Overlap durabletype.Overlap `json:"overlap,omitzero"`
}

// Place tells one of a run's tickets from the others.
type Place struct {
	Line string `json:"line"`
	// Owner is the path of the branch that asked for a lock. For a start's rule it is [StartOwner] and the run's generation.
	Owner string `json:"owner,omitzero"`
}

// StartOwner begins no branch's path.
const StartOwner = "@"

// ForLock reports whether workflow code asked for the place.
func (p Place) ForLock() bool { return p.Owner == "" || p.Owner[:1] != StartOwner }

// Stub is what a run's row keeps of a ticket.
type Stub struct {
	Place
	Held bool `json:"held,omitzero"`
}

// Stubs are shared between copies of a row, so they are replaced and never changed.
type Stubs []Stub

// Find reports whether there is a ticket for a place, and whether it holds that.
func (s Stubs) Find(place Place) (held, found bool) {
	at := slices.IndexFunc(s, func(stub Stub) bool { return stub.Place == place })
	return at >= 0 && s[at].Held, at >= 0
}

// AwaitsRules reports whether the run has yet to pass one of the rules that it was started with.
func (r *Row) AwaitsRules() bool { return r.RulesPassed < len(r.Rules) }

// Awaited lists the topics that the run waits on, or the line in which it waits to begin.
func (r *Row) Awaited() []string {
	if r.Status == durabletype.Waiting && r.AwaitsRules() {
		return []string{r.Rules[r.RulesPassed].Line}
	}
	return r.WaitingOn
}

// Ticket is a run's place in a line. It is written only under its run's lock, unless it has expired.
type Ticket struct {
	Run   ID
	Owner string
	Rule
	// Seq orders a line. The store sets it when it first has the ticket.
	Seq  int64
	Held bool
	// Until is when a place that is held for a Period expires.
	Until time.Time
}

// Place identifies the ticket within its run.
func (t *Ticket) Place() Place { return Place{t.Line, t.Owner} }

// TicketChange is what an execution asks of the lines of its locks.
type TicketChange struct {
	Join  *Ticket
	Leave []Place
}

// LineLock takes the right to give out a line's places, unless another transaction has it.
type LineLock struct {
	Line string

	Locked bool
}

// LineDepth is how many waiting tickets a [Line] has from each end.
const LineDepth = 32

// Line reads a line's tickets.
type Line struct {
	Name string

	// Held and Waiting are in order. Waiting has only the first.
	Held, Waiting []Ticket
	// Impatient has the last of the waiting tickets that have an Overlap, newest first.
	Impatient []Ticket
}

// Admits reports whether there is room for a ticket. Where runs disagree on the size, nobody's is exceeded.
func (l *Line) Admits(ticket *Ticket) bool {
	return len(l.Held) < ticket.Size && !slices.ContainsFunc(l.Held, func(held Ticket) bool { return len(l.Held) >= held.Size })
}

// Nudge asks for a line to be looked at, after a while on the store's clock.
type Nudge struct {
	Line  string
	After time.Duration
}
