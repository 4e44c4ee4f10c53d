package exec

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/verdict"
	"github.com/datalayer/datalayer-durable/engine/store"
)

const (
	// maxInvented bounds the answers that a branch is given between two records.
	maxInvented = 1000
	// maxLookAhead takes its place beyond where the run stood, where only a step that was moved can be found.
	maxLookAhead = 32
	// A rehearsal has timeLimit from its first invented answer, which may send the code into an endless loop.
	timeLimit = 10 * time.Second
	// Code that has done nothing for stuckLimit before any such answer is waiting for something of its own.
	stuckLimit = time.Minute
)

// rehearsal is the state of an execution that is one.
type rehearsal struct {
	events    []*verdict.Event
	undecided string
	// answer gives a test's stub for a step, or nil.
	answer     func(step string) host.StepFunc
	inventedAt time.Time
	// oldWay has every new call of Patched answer false.
	oldWay bool
	// oldWays holds the names of the patch marks that are false.
	oldWays map[string]bool
	// findsFollowers holds each branch at the place, in holds, of its first failure that is to be done again.
	findsFollowers bool
	holds          map[string]float64
	// lookAhead follows the way that the code takes if all those succeed.
	lookAhead bool
}

// Invention is a rehearsal's answer to an operation that has no final record.
type Invention struct {
	store.Outcome
	// None is set if there can be no answer, as for a signal.
	None bool
	// Guessed is set if the real answer could steer the code elsewhere, and Certain if it is the real answer.
	Guessed, Certain bool
	// Stubbed is set if a test gave the answer.
	Stubbed bool
}

// Rehearse replays a whole history, inventing the answers of new operations, and judges what the code does.
// answer, if not nil, gives stubs for new steps. It returns nil only if ctx ends.
func Rehearse(ctx context.Context, config *host.Config, body Body, run *store.Run, update *host.Update, answer func(step string) host.StepFunc) *host.Rehearsal {
	// Only the old way through a patch shows whether the run has gone past it.
	result := New(config, body, run).rehearse(ctx, update, &rehearsal{answer: answer, oldWay: true})
	if result == nil {
		return nil
	}
	passed := result.PassedPatches
	if result.HasPatchAhead {
		x := New(config, body, run)
		x.passedPatches = passed
		result = x.rehearse(ctx, update, &rehearsal{answer: answer})
	}
	if result != nil {
		result.Passed = passed
	}
	return result
}

// play replays the run as a rehearsal, and calls judge, with mu, when every branch has stopped. It reports false if ctx ends first.
func (x *Execution) play(ctx context.Context, update *host.Update, r *rehearsal, judge func()) bool {
	x.rehearsal, x.recheck = r, make(chan struct{}, 1)
	x.mu.Lock()
	defer x.mu.Unlock()
	defer func() { x.finish(host.Ending{}) }()
	x.begin(update)
	if pending := x.journal.PendingRetry(); r.findsFollowers && pending == nil {
		return true
	} else if r.findsFollowers {
		r.holds = verdict.FirstResets(pending.Resets)
	}
	r.oldWays, x.sameBuild = x.journal.OldWays(), x.sameBuild && !x.editAccepted()
	x.startRoot()
	if !x.awaitRehearsal(ctx) {
		return false
	}
	judge()
	return true
}

func (x *Execution) editDoubt() string { return "edit:" + x.config.Build }

func (x *Execution) editAccepted() bool {
	return x.journal.AcceptedAt(x.editDoubt()) > x.journal.LastOperation
}

func (x *Execution) events() []*verdict.Event {
	return append(x.rehearsal.events, x.root.blockedJoins()...)
}

func (x *Execution) rehearse(ctx context.Context, update *host.Update, r *rehearsal) (result *host.Rehearsal) {
	x.play(ctx, update, r, func() { result = x.judge() })
	return result
}

func (x *Execution) judge() *host.Rehearsal {
	r := x.rehearsal
	result := &host.Rehearsal{SameBuild: x.sameBuild, Position: cmp.Or(x.position, &store.Position{Partial: true, After: x.journal.LastSeq}), LastOperation: x.journal.LastOperation}
	events := x.events()
	if at := slices.IndexFunc(events, func(e *verdict.Event) bool {
		return e.Type == verdict.Reach && e.Recorded == nil && !e.Declared && !e.Harmless
	}); at >= 0 {
		result.Next = verdict.Describe(events[at].Key, events[at].Digest)
	}
	result.Verdict = verdict.Judge(&verdict.Trace{
		Events: events, Tracks: x.journal.Tracks(), Excused: x.excused,
		Position: x.position, SameBuild: x.sameBuild, Accepted: x.editAccepted(), Undecided: r.undecided, OldWays: r.oldWays, Cancelled: x.cancel != nil,
	})
	if result.Doubt = x.editDoubt(); !x.root.inventedAny {
		result.Ending = x.returned
	}
	if stall := x.stall; stall != nil {
		reason, _, _ := strings.Cut(stall.Cause.Message, "\n")
		result.Verdict.Verdict, result.Doubt = durabletype.Verdict{Outlook: durabletype.Stalls, Reason: reason, Cause: stall.Cause}, stall.Doubt
	}
	return result
}

// awaitRehearsal returns once every branch has got as far as it can, or the time is up.
func (x *Execution) awaitRehearsal(ctx context.Context) bool {
	r, seen, seenAt := x.rehearsal, 0, time.Now()
	for x.active > 0 || x.resumeReturning() {
		if len(r.events) > seen {
			seen, seenAt = len(r.events), time.Now()
		}
		if !r.inventedAt.IsZero() && time.Since(r.inventedAt) > timeLimit || time.Since(seenAt) > stuckLimit {
			r.undecided = "the rehearsal ran out of time"
			return true
		}
		x.unlocked(func() {
			select {
			case <-x.recheck:
			case <-time.After(time.Second):
			case <-ctx.Done():
			}
		})
		if ctx.Err() != nil {
			return false
		}
	}
	return true
}

// awaitBranches has a branch that is returning wait until those that it would end have got as far as they can,
// so that the trace doesn't depend on their timing.
func (b *Branch) awaitBranches() {
	if b.x.rehearsal != nil && len(b.branches) > 0 {
		b.block(Blocker{returning: true, ready: func() bool { return false }})
	}
}

func (x *Execution) resumeReturning() bool {
	for b := range x.blocked {
		if b.blocker.returning {
			b.unblock()
		}
	}
	return x.active > 0
}

// blockedJoins returns the joins that never ended, the innermost first.
func (b *Branch) blockedJoins() (events []*verdict.Event) {
	for sub := range b.branches {
		events = append(events, sub.blockedJoins()...)
	}
	if b.blocker != nil && b.blocker.joins != nil {
		events = append(events, &verdict.Event{Type: verdict.Join, Branch: b.cursor.Path, Other: b.blocker.joins.cursor.Path, Held: true})
	}
	return events
}

// note adds to a rehearsal's trace that the branch started or joined another, or returned.
func (b *Branch) note(what verdict.EventType, other string) {
	if r := b.x.rehearsal; r != nil {
		r.events = append(r.events, &verdict.Event{Type: what, Branch: b.cursor.Path, Other: other, Past: b.past})
	}
}

// trace adds an operation to a rehearsal's trace.
func (b *Branch) trace(r *Request, op *journal.Operation) {
	e := b.event(r, op)
	e.Stood = !b.past && b.standsAt(r, op)
	if b.past = b.past || e.Stood; op.Seq != 0 || e.Stood {
		b.invented = 0
	}
	b.x.rehearsal.events, b.traced = append(b.x.rehearsal.events, e), e
}

func (b *Branch) event(r *Request, op *journal.Operation) *verdict.Event {
	e := &verdict.Event{
		Branch: b.cursor.Path, Past: b.past, Site: b.Site(), Key: op.Key, Name: r.Name, Digest: r.Digest,
		TakesSignals: slices.ContainsFunc(r.Topics, store.IsSent), Anonymous: r.Anonymous, Declared: r.Added, Harmless: r.Harmless || b.wasCut(), OtherTimeout: op.TimedOutOtherwise(r.Digest),
	}
	if r.Was != nil {
		e.Former = r.Was.Name
	}
	if op.Seq != 0 {
		e.Recorded, e.Failed = op, op.Done != nil && op.Done.Failure != ""
	}
	return e
}

// invent gives the branch a rehearsal's answer, or stops it if there is no use in going on.
func (b *Branch) invent(op *journal.Operation, answer Invention) *store.Record {
	if answer.None {
		b.stop()
	}
	if answer.Stubbed && b.invented < maxInvented {
		b.invented++
	} else if !answer.Certain {
		b.spendInvention()
	}
	b.traced.Guessed = answer.Guessed
	return &store.Record{Key: op.Key, Outcome: answer.Outcome}
}

func (b *Branch) spendInvention() {
	x := b.x
	if !x.rehearsal.lookAhead && x.journal.Pending == 0 && (b.past || x.position == nil || len(x.position.At) == 0) {
		b.stop() // Nothing is left to find.
	}
	if b.invented++; b.past && b.invented > maxLookAhead && !x.rehearsal.lookAhead {
		b.stop()
	} else if b.invented > maxInvented {
		b.giveUp(fmt.Sprintf("%d more new operations, and no record", maxInvented))
	}
	if b.inventedAny = true; x.rehearsal.inventedAt.IsZero() {
		x.rehearsal.inventedAt = time.Now()
	}
}

// giveUp stops a branch that invented answers have led astray.
func (b *Branch) giveUp(why string) {
	b.x.rehearsal.undecided = cmp.Or(b.x.rehearsal.undecided, why)
	b.stop()
}

// InventCancel is the answer of an operation that gives way to a cancel.
func (b *Branch) InventCancel(op *journal.Operation) Invention {
	return Invention{Outcome: b.Failed(op.Key, b.Cancel(false))}
}

// InventsWaits reports whether a rehearsal lets a wait for a message end with none. That is only beyond where the
// run stood, where it looks for steps that were moved there, and for a receive that a retry does again.
func (b *Branch) InventsWaits(op *journal.Operation) bool {
	if b.x.rehearsal.lookAhead {
		return op.Redo
	}
	return b.past
}
