package exec

import (
	"time"

	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// This file is what package ops may see of an execution, between Begin or Enter and End.

// End ends a durable call.
func (b *Branch) End() { b.x.mu.Unlock() }

// Unlocked calls slow or foreign code while other branches go on. It doesn't return if the branch is killed meanwhile.
func (b *Branch) Unlocked(fn func()) { b.x.unlocked(fn); b.ExitIfDead() }

// RunID returns the run's ID.
func (b *Branch) RunID() store.ID { return b.x.id }

// Inbox returns the run's messages.
func (b *Branch) Inbox() *journal.Inbox { return &b.x.inbox }

// Journal returns the run's records.
func (b *Branch) Journal() *journal.Journal { return &b.x.journal }

// Coder returns what the run's values are stored with.
func (b *Branch) Coder() payload.Coder { return b.x.config.Coder }

// Clock returns a time on the store's clock before which no message can still turn up.
func (b *Branch) Clock() time.Time { return b.x.now }

// Path names the branch within its run.
func (b *Branch) Path() string { return b.cursor.Path }

// SharesRun reports whether two branches are of one execution. It needs no Begin.
func (b *Branch) SharesRun(other *Branch) bool { return b != nil && b.x == other.x }

// Finished returns the branch's place in the order of finishing, from 1, or 0 if it has yet to.
func (b *Branch) Finished() int { return b.finished }

// Watch has the branch, once it is blocked, reconsidered when another finishes.
func (b *Branch) Watch(other *Branch) { other.watchers = append(other.watchers, b) }

// IsAhead reports whether a recorded operation, if any, is one that the replay has yet to come to.
func (b *Branch) IsAhead(op *journal.Operation) bool {
	return op != nil && !b.x.confirmed && !b.x.excused(op.Branch)
}

// FailRun ends the run with a failure that its code can't catch. It doesn't return.
func (b *Branch) FailRun(cause store.Payload) {
	b.x.finish(host.Ending{Outcome: &store.Outcome{Failure: cause}})
	b.ExitIfDead()
}

// HasHeard reports whether the run has read a message on a topic, and still has it. It needs no Begin.
func (b *Branch) HasHeard(topic string) bool {
	b.x.mu.Lock()
	defer b.x.mu.Unlock()
	return b.x.inbox.Next(topic) != nil
}
