package exec

import (
	"maps"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/sections"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// OpenSection begins a locked section, whose lock the branch has yet to get.
func (b *Branch) OpenSection(rule store.Rule) (_ *sections.Book, _ *sections.Section, err error) {
	b.section, err = b.x.locks.Open(b.section, b.cursor.Path, rule)
	return &b.x.locks, b.section, err
}

// AwaitSection waits for the branches that were started in a section, since they too rely on its lock.
func (b *Branch) AwaitSection(s *sections.Section) {
	for _, sub := range slices.Collect(maps.Keys(b.branches)) {
		if sub.section.Within(s) {
			b.awaitFinished(sub)
		}
	}
}

// CloseSection takes mu itself.
func (b *Branch) CloseSection(s *sections.Section) {
	b.x.mu.Lock()
	defer b.x.mu.Unlock()
	b.section = s.Outer
	b.x.locks.Close(s)
	b.x.leave(s)
}

// leave gives up a closed section's lock, or with nil all that no section needs, once the replay is sure of that.
func (x *Execution) leave(s *sections.Section) {
	sure := x.ending == nil && (x.confirmed || x.plan != nil && s.Joined)
	if sure && x.locks.Leave(s, func(change *store.TicketChange) { x.refresh(host.Change{Tickets: change}) }) {
		x.wakeReady()
	}
}

// JoinLine has the run stand in the line for a section's lock.
func (b *Branch) JoinLine(s *sections.Section) {
	s.Joined = true
	b.x.refresh(host.Change{Tickets: &store.TicketChange{Join: &s.Ticket}})
	b.x.leave(s) // In case the branch that opened it has closed it meanwhile.
	b.ExitIfDead()
}

// missingLock returns a section whose lock an operation needs and the run lacks, or nil.
func (b *Branch) missingLock(r *Request) *sections.Section {
	if b.section == nil || b.Cancel(false) != nil && (r.GivesWay || r.Kind == durabletype.KindWait && b.section.Entered) {
		return nil
	}
	return b.x.locks.Missing(b.section)
}

// regainLock joins the line for the missing lock, or blocks until there is news of it.
func (b *Branch) regainLock(r *Request, op *journal.Operation) {
	s := b.missingLock(r)
	mustJoin := func() bool { _, must := b.x.locks.Stands(s); return must }
	if b.undoCuts(); mustJoin() {
		b.JoinLine(s)
	} else {
		b.block(Blocker{Topics: []string{s.Ticket.Line}, ready: func() bool { return mustJoin() || op.Done != nil || b.missingLock(r) != s }})
	}
}
