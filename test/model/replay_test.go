package model

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

// continued is the error that continues a run as new.
type continued struct{ input }

func (continued) Error() string { return "continue as new" }

// blocked is the panic that unwinds a branch which has to wait.
type blocked struct{}

// finishes calls fn, and reports whether it got to its end.
func finishes(fn func()) (finished bool) {
	defer func() {
		if p := recover(); p != nil && p != (blocked{}) {
			panic(p)
		}
	}()
	fn()
	return true
}

// execute replays a run from the top, and takes it as far as it can go.
func (m *model) execute(r *run) {
	// Receives that are to be done again give their signals back.
	for _, rec := range r.records {
		if rec.undone && rec.signal != nil {
			rec.signal.received, rec.signal = false, nil
		}
	}
	r.relabel()
	if !r.begun {
		r.movedAt = m.now
	}
	r.begun, r.awaits, r.way, r.executing = true, nil, nil, true
	defer func() { r.executing = false }()
	root := branch{model: m, run: r, counts: map[key]int{}, seen: map[key]bool{}, label: new(r.firstLabel), sender: new("")}
	send := func(signal, value, key string) error { return m.Send(r.uid, signal, value, key) }
	var result string
	var err error
	if !finishes(func() {
		result, err = execute(m.programs[r.program], frame{operations: root, send: send, world: m.world, version: m.version, uid: r.uid, alias: r.uid}, r.input)
	}) {
		return
	}
	switch next, continues := errors.AsType[continued](err); {
	case continues && !slices.ContainsFunc(r.way, (*record).interrupted):
		r.input, r.settled, r.records, r.way, m.changed = next.input, false, nil, nil, true
		r.round, r.firstLabel, r.movedAt = r.round+1, r.label, m.now
		clear(r.calls)
		clear(r.endings)
		m.abandonUpdates(r)
	case r.cancelled:
		m.end(r, durable.Cancelled, durable.ErrCancelled.Code)
	case err != nil:
		r.failure = err
		m.end(r, durable.Failed, codeOf(err))
	case m.receiveAgain(r):
		m.execute(r)
	default:
		m.end(r, durable.Completed, result)
	}
}

// receiveAgain undoes the last timeout that an unread signal was too late for, and those after it, if the history ends with them.
func (m *model) receiveAgain(r *run) bool {
	timeouts, others := filter(r.way, (*record).timedOut), filter(r.way, func(rec *record) bool { return !rec.timedOut() })
	for i, rec := range slices.Backward(timeouts) {
		if r.unread(rec.name) != nil && m.isLast(rec, others, inTime) {
			for _, later := range timeouts[i:] {
				later.undone = true
			}
			if slices.ContainsFunc(timeouts, func(other *record) bool { return order(inTime).race(rec, other) }) {
				m.unspecified = "branches raced to time out last"
			}
			return true
		}
	}
	return false
}

// branch is the model's operations.
type branch struct {
	model         *model
	run           *run
	path          string
	withoutCancel bool
	// counts has the number of operations so far of each kind and name.
	counts map[key]int
	seen   map[key]bool
	// label is the run's as the branch sees it, and sender the tenant of its last receive.
	label, sender *string
	// claim is the lock that it is inside.
	claim *claim
}

func (b branch) nextKey(kind kind, name string) key {
	k := key{branch: b.path, kind: kind, name: name}
	k.occurrence = b.counts[k] + 1
	return k
}

// operate answers from the operation's record, which do fills in if there is none.
func (b branch) operate(kind kind, name string, do func(*record)) (*record, error) {
	k := b.nextKey(kind, name)
	b.counts[key{branch: b.path, kind: kind, name: name}]++
	rec := b.run.find(k)
	if rec == nil || rec.undone {
		anew := record{key: k, placed: b.model.now, ended: b.model.now}
		if !b.withoutCancel && !b.run.outlastsCancel(k) && (b.meetsCancel(&anew) || b.run.cancelled) {
			anew.code = durable.ErrCancelled.Code
		} else {
			if b.claim != nil && kind != kindSettle {
				b.model.acquire(*b.claim, false)
			}
			do(&anew)
		}
		b.run.movedAt = b.model.now
		if rec == nil {
			rec = new(record)
			b.run.records = append(b.run.records, rec)
		} else if !rec.optional {
			anew.placed, anew.redone = max(rec.placed, b.run.latestPlace(b.seen)), rec.failed()
		}
		*rec = anew
	}
	b.seeCancel(rec)
	rec.after, b.seen[k] = maps.Clone(b.seen), true
	if b.run.way = append(b.run.way, rec); rec.failed() {
		return rec, failure{rec}
	}
	return rec, nil
}

func (r *run) latestPlace(among map[key]bool) (latest int) {
	for k := range among {
		latest = max(latest, r.find(k).placed)
	}
	return latest
}

func (r *run) find(k key) *record {
	return first(r.records, func(rec *record) bool { return rec.key == k })
}

// outlastsCancel reports whether an operation works after a cancel: it publishes, or reads a result that came sooner.
func (r *run) outlastsCancel(k key) bool {
	return k.kind == kindMark || k.kind == kindCancel || k.kind == kindResult && slices.Contains(r.completedBeforeCancel, k.name)
}

func (b branch) Step(name string, atMostOnce bool, attempts int, fn func(string) (string, error)) (string, error) {
	rec, err := b.operate(kindStep, name, func(rec *record) {
		rec.atMostOnce = atMostOnce
		if isBanned(name) && b.model.version == 1 {
			rec.code = errBanned.Code
			return
		}
		var err error
		for range attempts {
			if rec.value, err = fn(fmt.Sprint(b.run.id, b.run.round, rec.key)); err == nil {
				return
			}
		}
		rec.code = codeOf(err)
	})
	return rec.value, err
}

func (b branch) Receive(name string, timeout time.Duration) (string, error) {
	rec, err := b.receive(name, timeout)
	return rec.value, err
}

func (b branch) receive(name string, timeout time.Duration) (*record, error) {
	rec, err := b.operate(kindReceive, name, func(rec *record) { b.take(rec, timeout) })
	b.noteSender(rec)
	return rec, err
}

// take gives a receive its signal.
func (b branch) take(rec *record, timeout time.Duration) {
	switch rec.signal = b.run.unread(rec.name); {
	case rec.signal != nil:
		rec.value, rec.signal.received = rec.signal.value, true
	case timeout <= brief:
		rec.code = durable.ErrTimeout.Code
	default:
		b.run.awaits = append(b.run.awaits, rec.name)
		panic(blocked{})
	}
}

func (b branch) Set(value string) error {
	_, err := b.operate(kindMark, "state", func(*record) { b.run.state = value })
	return err
}

func (b branch) Append(value string) error {
	_, err := b.operate(kindMark, "stream", func(*record) { b.run.stream = append(b.run.stream, value) })
	return err
}

func (b branch) Settle() error {
	b.withoutCancel = !b.run.cancelled // A cancelled run can't settle, even as it cleans up, and a cancelled branch can.
	_, err := b.operate(kindSettle, "", func(*record) { b.run.settled = true })
	return err
}

func (b branch) WithoutCancel() operations {
	b.withoutCancel = true
	return b
}

func (b branch) Go(name string, fn func(operations) (string, error)) future {
	side, _ := b.spawn(name, fn)
	return side
}

// spawn runs a new branch as far as it can go.
func (b branch) spawn(name string, fn func(operations) (string, error)) (_ future, finished bool) {
	k := key{branch: b.path, name: name}
	b.counts[k]++
	side := b
	side.path, side.seen = fmt.Sprint(b.path, "/", name, "#", b.counts[k]), maps.Clone(b.seen)
	side.label, side.sender = new(*b.label), new(*b.sender)
	var result string
	var err error
	finished = finishes(func() { result, err = fn(side) })
	wait := func() (string, error) {
		if !finished {
			panic(blocked{})
		}
		maps.Copy(b.seen, side.seen)
		return when(err == nil, result), err
	}
	return future{wait, func() error { return b.cancelBranch(side.path) }}, finished
}

func (b branch) Map(name string, items, limit int, fn func(operations, int) (string, error)) ([]string, error) {
	var sides []future
	for i := 0; i < items && limit > 0; i++ {
		side, finished := b.spawn(fmt.Sprint(name, ".", i), func(ops operations) (string, error) { return fn(ops, i) })
		if sides = append(sides, side); !finished {
			limit--
		}
	}
	results, errs := make([]string, items), make([]error, items)
	for i, side := range sides {
		results[i], errs[i] = side.wait()
	}
	return results, errors.Join(errs...)
}

// Child names its record by the workflow or by the uid, less the run's own, which a fork doesn't share.
func (b branch) Child(workflow int, uid string, in input, policy durable.ChildPolicy) (future, error) {
	start, err := b.operate(kindChild, cmp.Or(strings.TrimPrefix(uid, b.run.uid), workflowName(workflow)), func(rec *record) {
		if isBanned(in.Text) {
			rec.code = errBanned.Code
			return
		}
		if b.model.runs[in.Alias] != nil {
			if rec.code = durable.ErrUIDTaken.Code; uid == "" {
				b.model.unspecified = "two children with no uid have one alias"
			}
			return
		}
		rec.child = b.model.create(workflow, in.Alias, in)
		rec.child.policy, rec.child.tenant, rec.child.firstLabel, rec.child.label = policy, b.run.tenant, *b.label, *b.label
		if rec.child.parent, rec.child.isChild = b.run, true; !b.withoutCancel && policy != durable.DetachChild {
			b.run.children = append(b.run.children, rec.child)
		}
	})
	return b.childFuture(start.child), err
}

func (b branch) result(child *run) (string, error) {
	rec, err := b.operate(kindResult, child.uid, func(rec *record) {
		switch ending := b.run.endings[child]; {
		case ending == nil:
			panic(blocked{})
		case child.retried && child.parent == b.run && (!child.status.Ended() || child.endedAt == b.model.now):
			b.model.unspecified = "a parent reads the ending of a child that is being retried"
		case ending.status == durable.Completed:
			rec.value = ending.outcome
		default:
			rec.code = ending.outcome
		}
		rec.child = child
	})
	return rec.value, err
}

func (branch) ContinueAsNew(in input) error { return continued{in} }
