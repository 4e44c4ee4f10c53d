package exec

import (
	"context"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/petermattis/goid"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/carry"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/sections"
	"github.com/datalayer/datalayer-durable/engine/internal/verdict"
	"github.com/datalayer/datalayer-durable/internal/async"
)

// Branch is one goroutine of a run's body. Its fields are guarded by the execution's mu, except
// goroutine, inStep and misused, which only its own goroutine writes.
type Branch struct {
	x      *Execution
	parent *Branch
	cursor journal.Cursor

	goroutine int64
	inStep    bool
	patches   map[string]bool
	// labels is nil until they differ from the round's.
	labels atomic.Pointer[map[string]string]
	// sender has the values of the signal that it last received.
	sender carry.Values
	// at is the operation that it is in, if any.
	at Request
	// section is the innermost locked section that it is in.
	section *sections.Section
	// lastDone is the Seq of the final record of the last operation that it has been through.
	lastDone int
	progress
	// misused is set if its Context was used inside the step in flight.
	misused bool
	// replaying is set while its latest operation was answered from the journal.
	replaying bool

	branches map[*Branch]struct{}
	// watchers are the blocked branches to reconsider when this one finishes.
	watchers []*Branch
	blocker  *Blocker
	resume   sync.Cond

	// stopStep cancels the step in flight. One that ignores cancels is stopped only by kill.
	stopStep          context.CancelCauseFunc
	stepIgnoresCancel bool

	dead bool
	// finished is its place in the order of finishing, from 1. err is then its error.
	finished int
	err      error
}

// Blocker is why a branch is blocked.
type Blocker struct {
	ready    func() bool
	Topics   []string
	Deadline time.Time
	// BeforeStep is set if the branch may not begin its step here, because of a pause or a drain.
	BeforeStep bool
	// awaitsReplay is set if it has come to the end of its records, and waits for the whole run's replay to be confirmed.
	awaitsReplay bool
	// joins is the branch that it waits for. returning is set while a rehearsal lets its own branches go first.
	joins     *Branch
	returning bool
	// Expects has the shape of each signal that it waits for.
	Expects map[string]string
}

// start runs code on the branch's own goroutine. Unless the branch is killed first, conclude is then
// called there, with mu.
func (b *Branch) start(code func() error, conclude func(error)) {
	x := b.x
	b.resume.L = &x.mu
	x.active++
	go func() {
		var err error
		cause := errExited
		defer func() {
			x.mu.Lock()
			defer x.mu.Unlock()
			defer b.retire()
			if b.inStep = false; b.dead {
				return
			}
			if cause != nil {
				err = b.Panicked(cause)
			}
			b.checkReturn()
			b.awaitBranches()
			b.note(verdict.Return, "")
			conclude(err)
		}()
		x.mu.Lock()
		b.goroutine = goid.Get()
		x.mu.Unlock()
		cause, err = failure.Call(code)
	}()
}

var errExited = durabletype.ErrPanic.Withf("the workflow's goroutine exited")

// retire accounts for a branch whose goroutine is done.
func (b *Branch) retire() {
	b.kill()
	b.x.deactivate()
}

func (x *Execution) deactivate() {
	if x.active--; x.active == 0 {
		async.Offer(x.recheck, struct{}{})
	}
}

// kill ends a branch and those below it. Each goroutine exits at its next durable operation.
func (b *Branch) kill() {
	if b.dead {
		return
	}
	x := b.x
	b.dead = true
	if b.stopStep != nil {
		b.stopStep(durabletype.ErrInterrupted)
	}
	b.unblock()
	b.killBranches()
	if b.parent != nil {
		delete(b.parent.branches, b)
		b.parent.subPassed, b.parent.subAdvanced = b.parent.subPassed || b.past, b.parent.subAdvanced || b.advanced
		b.watchers = append(b.watchers, b.parent)
	}
	x.finished++
	b.finished = x.finished
	for _, watcher := range b.watchers {
		if watcher.blocker != nil && watcher.blocker.ready() {
			watcher.unblock()
		}
	}
	b.watchers = nil
}

func (b *Branch) killBranches() {
	for sub := range b.branches {
		sub.err = durabletype.ErrCancelled.Withf("the branch ended with its parent")
		sub.kill()
		b.x.excuse(sub.cursor.Path)
	}
}

// interrupt cancels the steps in flight, but for those that ignore cancels, in a branch and below it.
func (b *Branch) interrupt(cause error) {
	if b == nil {
		return
	}
	if b.stopStep != nil && !b.stepIgnoresCancel {
		b.stopStep(cause)
	}
	for sub := range b.branches {
		sub.interrupt(cause)
	}
}

// No attempt of a step can mend a misuse of a Context, and each would repeat the effects before it, so these are not retried.
var (
	errOtherGoroutine = failure.Refuse(durabletype.ErrMisuse.Withf("a Context was used from another goroutine; start parallel work with durable.Go"))
	errInsideStep     = failure.Refuse(durabletype.ErrMisuse.Withf("a Context was used inside a step; make the call from the workflow's body"))
)

// Enter begins a durable operation, and takes mu unless it returns an error.
func (b *Branch) Enter() error {
	switch {
	case b == nil:
		return durabletype.ErrMisuse.Withf("the Context did not come from a workflow")
	case b.goroutine != goid.Get():
		return errOtherGoroutine
	case b.inStep:
		b.misused = true
		return errInsideStep
	}
	b.x.mu.Lock()
	if b.dead {
		b.x.mu.Unlock()
		runtime.Goexit()
	}
	return nil
}

// ExitIfDead unwinds a killed branch. Unlike a panic or an error, that can't be swallowed.
func (b *Branch) ExitIfDead() {
	if b.dead {
		runtime.Goexit()
	}
}

func (b *Branch) block(on Blocker) {
	x := b.x
	b.ExitIfDead()
	b.blocker = &on
	x.blocked[b] = struct{}{}
	for _, topic := range on.Topics {
		if x.listeners == nil {
			x.listeners = map[string]map[*Branch]struct{}{}
		}
		if x.listeners[topic] == nil {
			x.listeners[topic] = map[*Branch]struct{}{}
		}
		x.listeners[topic][b] = struct{}{}
	}
	x.deactivate()
	if alarm := journal.Earliest(x.alarm, on.Deadline); !alarm.Equal(x.alarm) {
		x.alarm = alarm
		async.Offer(x.recheck, struct{}{})
	}
	for b.blocker != nil {
		b.resume.Wait()
	}
	b.ExitIfDead()
}

func (b *Branch) unblock() {
	if b.blocker != nil {
		for _, topic := range b.blocker.Topics {
			if delete(b.x.listeners[topic], b); len(b.x.listeners[topic]) == 0 {
				delete(b.x.listeners, topic)
			}
		}
		b.blocker = nil
		delete(b.x.blocked, b)
		b.x.active++
		b.resume.Signal()
	}
}

// Identity describes the branch's run.
func (b *Branch) Identity() *durabletype.Identity { return &b.x.identity }

// Logger returns the engine's logger.
func (b *Branch) Logger() *slog.Logger { return b.x.config.Logger }

// Replaying reports whether the branch is going over ground that an earlier execution covered.
func (b *Branch) Replaying() bool {
	b.x.mu.Lock()
	defer b.x.mu.Unlock()
	return b.replaying && b.stopStep == nil || b.dead || b.x.rehearsal != nil
}

// Operations counts the durable operations that this branch has begun. Replay arrives at the same count.
func (b *Branch) Operations() int {
	b.x.mu.Lock()
	defer b.x.mu.Unlock()
	return b.cursor.Count
}
