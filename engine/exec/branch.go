package exec

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"github.com/petermattis/goid"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/internal/async"
)

// Branch is one goroutine of a run's body. Its fields are guarded by the execution's mu, except
// goroutine and inStep, which only its own goroutine writes.
type Branch struct {
	x      *Execution
	parent *Branch
	path   string

	goroutine int64
	inStep    bool
	// reached counts its operations by kind and name, to number the next.
	reached map[series]int
	patches map[string]bool
	// replaying is set while its latest operation was answered from the journal.
	replaying bool

	branches map[*Branch]struct{}
	// watchers are the blocked branches to reconsider when this one finishes.
	watchers []*Branch
	blocker  *blocker
	resume   sync.Cond

	// stopStep cancels the step in flight. One that ignores cancels is stopped only by kill.
	stopStep          context.CancelCauseFunc
	stepIgnoresCancel bool

	dead bool
	// finished is its place in the order of finishing, from 1. err is then its error.
	finished int
	err      error
}

type series struct {
	kind durabletype.Kind
	name string
}

// blocker is why a branch is blocked.
type blocker struct {
	ready    func() bool
	topics   []string
	deadline time.Time
	// beforeStep is set if the branch may not begin its step here, because of a pause or a drain.
	beforeStep bool
	newOnce    string
}

// start runs code on the branch's own goroutine. Unless the branch is killed first, conclude is then
// called there, with mu.
func (b *Branch) start(code func() error, conclude func(error)) {
	x := b.x
	b.resume.L = &x.mu
	x.active++
	go func() {
		err := error(durabletype.ErrPanic.Withf("the workflow's goroutine exited"))
		defer func() {
			x.mu.Lock()
			defer x.mu.Unlock()
			defer b.retire()
			b.inStep = false
			if !b.dead {
				conclude(err)
			}
		}()
		x.mu.Lock()
		b.goroutine = goid.Get()
		x.mu.Unlock()
		err = failure.Catch(code)
	}()
}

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
	x := b.x
	for sub := range b.branches {
		sub.err = durabletype.ErrCancelled.Withf("the branch ended with its parent")
		sub.kill()
		if tracer := x.config.Tracer; tracer != nil {
			tracer.CutShort(x.identity.UID, sub.path)
		}
		x.journal.ForgetBranch(sub.path)
		x.releaseNewOnce()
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

// enter begins a durable operation, and takes mu unless it returns an error.
func (b *Branch) enter() error {
	switch {
	case b == nil:
		return durabletype.ErrMisuse.Withf("the Context did not come from a workflow")
	case b.goroutine != goid.Get():
		return durabletype.ErrMisuse.Withf("a Context was used from another goroutine; start parallel work with durable.Go")
	case b.inStep:
		return durabletype.ErrMisuse.Withf("a Context was used inside a step; make the call from the workflow's body")
	}
	b.x.mu.Lock()
	if b.dead {
		b.x.mu.Unlock()
		runtime.Goexit()
	}
	return nil
}

// exitIfDead unwinds a killed branch. Unlike a panic or an error, that can't be swallowed.
func (b *Branch) exitIfDead() {
	if b.dead {
		runtime.Goexit()
	}
}

func (b *Branch) block(on blocker) {
	x := b.x
	b.blocker = &on
	x.blocked[b] = struct{}{}
	for _, topic := range on.topics {
		if x.listeners == nil {
			x.listeners = map[string]map[*Branch]struct{}{}
		}
		if x.listeners[topic] == nil {
			x.listeners[topic] = map[*Branch]struct{}{}
		}
		x.listeners[topic][b] = struct{}{}
	}
	x.deactivate()
	if alarm := earliest(x.alarm, on.deadline); !alarm.Equal(x.alarm) {
		x.alarm = alarm
		async.Offer(x.recheck, struct{}{})
	}
	for b.blocker != nil {
		b.resume.Wait()
	}
	b.exitIfDead()
}

func (b *Branch) unblock() {
	if b.blocker != nil {
		for _, topic := range b.blocker.topics {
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

// nextKey numbers the branch's next operation of a kind and name.
func (b *Branch) nextKey(kind durabletype.Kind, name string) durabletype.Key {
	if b.reached == nil {
		b.reached = map[series]int{}
	}
	occurrence := b.reached[series{kind, name}]
	b.reached[series{kind, name}] = occurrence + 1
	return durabletype.Key{Branch: b.path, Kind: kind, Name: name, Occurrence: occurrence}
}

// Go starts a branch below b.
func (b *Branch) Go(name string, code func(*Branch) error) (*Branch, error) {
	if err := durabletype.CheckName("the branch's name", name); err != nil {
		return nil, err
	}
	if err := b.enter(); err != nil {
		return nil, err
	}
	defer b.x.mu.Unlock()
	sub := &Branch{x: b.x, parent: b, path: b.subPath(name, b.nextKey(kindBranch, name).Occurrence), replaying: b.replaying}
	if b.branches == nil {
		b.branches = map[*Branch]struct{}{}
	}
	b.branches[sub] = struct{}{}
	sub.start(func() error { return code(sub) }, func(err error) {
		sub.cutBranches()
		if cause, ok := errors.AsType[*durabletype.Error](err); ok && errors.Is(cause, durabletype.ErrPanic) && cause.Step == "" {
			// Nobody may wait for this branch, and its panic must not go unseen.
			err = sub.recordPanic(cause)
		}
		sub.err = err
	})
	return sub, nil
}

// Join waits for another branch of the run and returns its error. A cancel doesn't interrupt it,
// but does reach the operations of the branch that it waits for.
func (b *Branch) Join(other *Branch) error {
	if err := b.enter(); err != nil {
		return err
	}
	defer b.x.mu.Unlock()
	if other.x != b.x {
		return durabletype.ErrMisuse.Withf("a Future was used outside the run that started it")
	}
	if other.finished == 0 {
		if other.parent == b && b.x.journal.Cuts[other.path] && !b.wasCut() {
			b.undoCuts()
		}
		other.watchers = append(other.watchers, b)
		b.block(blocker{ready: func() bool { return other.finished > 0 }})
	}
	b.replaying = b.replaying && other.replaying
	return other.err
}

// Throttle waits until fewer than limit of b's own branches are unfinished.
func (b *Branch) Throttle(limit int) error {
	if err := b.enter(); err != nil {
		return err
	}
	defer b.x.mu.Unlock()
	if ready := func() bool { return len(b.branches) < limit }; !ready() {
		b.block(blocker{ready: ready})
	}
	return nil
}

// Identity describes the branch's run.
func (b *Branch) Identity() *durabletype.Identity { return &b.x.identity }

// Logger returns the engine's logger.
func (b *Branch) Logger() *slog.Logger { return b.x.config.Logger }

// Replaying reports whether the branch is going over ground that an earlier execution covered.
func (b *Branch) Replaying() bool {
	b.x.mu.Lock()
	defer b.x.mu.Unlock()
	return b.replaying || b.dead
}

// Operations counts the durable operations that this branch has begun. Replay arrives at the same count.
func (b *Branch) Operations() (count int) {
	b.x.mu.Lock()
	defer b.x.mu.Unlock()
	for _, n := range b.reached {
		count += n
	}
	return count
}

// kindBranch only numbers branches.
const kindBranch durabletype.Kind = "branch"
