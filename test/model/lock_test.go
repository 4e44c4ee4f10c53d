package model

import (
	"fmt"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

// hold runs a block under a lock. There is one lock of each size.
type hold struct {
	size    int
	timeout time.Duration
	body    block
}

func (s hold) run(f frame) error {
	return f.note("", f.Hold(s.size, s.timeout, func(ops operations) error {
		f.operations = ops
		return s.body.run(f)
	}))
}

func (s hold) String() string {
	return fmt.Sprintf("hold the lock for %d%s %v", s.size, when(s.timeout != durable.Forever, " within "+s.timeout.String()), s.body)
}

func (s hold) simpler() []block {
	return vary(s.body, func(b block) statement { return hold{s.size, s.timeout, b} })
}

func lockStatements(a *author, in scope) []choice[statement] {
	return []choice[statement]{{weightIf(in.nests() && !in.inLock, 20), func() statement {
		inner := in.inner()
		inner.inLock = true
		body := a.block(inner, 1, 2)
		if !a.oneIn(3) {
			body = append(body, receive{signal: "ping", timeout: durable.Forever})
		}
		return hold{pick(a, 1, 1, 2), pick(a, 0, long, durable.Forever, durable.Forever), body}
	}}}
}

// lockCalls starts rivals for a lock that is held.
func lockCalls(a *author, m *model, _ picker) []choice[call] {
	return []choice[call]{{m.ifRoom(weightIf(len(m.line) > 0, 10)), func() call { return startCall(0, a.freshUID(), a.name("in")) }}}
}

// claim is one call of Hold.
type claim struct {
	run  *run
	key  key
	size int
}

// lockMove is something done to the line for a lock since the system was last at rest.
type lockMove struct {
	claim
	// joins is set for joining it, and hasty if the outcome depends on who is in it just then.
	joins, hasty bool
}

func (m *model) noteMove(move lockMove) {
	for _, other := range m.lockMoves {
		rivals := other.size == move.size && (other.run != move.run || other.key.branch != move.key.branch)
		if rivals && (other.joins && move.joins || other.hasty || move.hasty) {
			m.unspecified = "two race for a lock"
		}
	}
	m.lockMoves = append(m.lockMoves, move)
}

func (m *model) holds(c claim) bool {
	place := slices.Index(filter(m.line, func(other claim) bool { return other.size == c.size }), c)
	return place >= 0 && place < c.size
}

// acquire joins the line if need be, and waits for the lock unless it is hasty.
func (m *model) acquire(c claim, hasty bool) bool {
	if !slices.Contains(m.line, c) {
		if hasty && slices.ContainsFunc(m.line, func(other claim) bool { return other.run.paused }) {
			m.unspecified = "nothing shows when a paused run has been given a lock"
		}
		m.noteMove(lockMove{c, true, hasty})
		m.line = append(m.line, c)
	}
	if !m.holds(c) && !hasty {
		c.run.awaits = append(c.run.awaits, "lock")
		panic(blocked{})
	}
	return m.holds(c)
}

func (m *model) release(c claim, hasty bool) {
	if i := slices.Index(m.line, c); i >= 0 {
		m.noteMove(lockMove{c, false, hasty})
		m.line, m.changed = slices.Delete(m.line, i, i+1), true
	}
}

func (m *model) claimsOf(r *run) []claim {
	return filter(m.line, func(c claim) bool { return c.run == r })
}

func (m *model) releaseAll(r *run) {
	for _, c := range m.claimsOf(r) {
		m.release(c, false)
	}
}

func (b branch) Hold(size int, timeout time.Duration, fn func(operations) error) error {
	m, name := b.model, fmt.Sprint("lock", size)
	c := claim{b.run, b.nextKey(kindLock, name), size}
	_, err := b.operate(kindLock, name, func(rec *record) {
		if !m.acquire(c, timeout == 0) {
			rec.code = durable.ErrTimeout.Code
		}
	})
	if err != nil {
		if m.holds(c) {
			m.unspecified = "a run is both given a lock and cancelled before it goes on"
		}
		m.release(c, true)
		return err
	}
	inside := b
	inside.claim = &c
	err = fn(inside)
	m.release(c, !m.holds(c))
	return err
}

func (l library) Hold(size int, timeout time.Duration, fn func(operations) error) error {
	return durable.Lock{Name: "lock", Size: size}.Hold(l.ctx, fmt.Sprint(size), timeout, func(ctx durable.Context) error { return fn(l.with(ctx)) })
}
