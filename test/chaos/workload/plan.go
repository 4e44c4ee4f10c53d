package workload

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
)

// Plan is a run, and what its caller does to it. The caller also sends every signal that Ops awaits.
type Plan struct {
	UID string
	Ops []Op
	// Key puts the run on LimitedQueue.
	Key            string
	Delay, Timeout time.Duration
	// Pace is the time between the caller's calls.
	Pace   time.Duration
	Cancel bool
	// Pause has the run paused before its signals are sent, and resumed after. Its last operation must
	// be a step that follows a receive.
	Pause bool
	// ForkAt names one of Ops, a step, from which the run is forked.
	ForkAt string
	// Kept is the part of a fork's script that lies before its cut. Ops is the rest.
	Kept []Op
}

func (p *Plan) forkUID() string { return p.UID + "-fork" }

// Notes lists the values of the signals that the run awaits, in order.
func (p *Plan) Notes() (notes []string) {
	count := 0
	for i, op := range slices.Concat(p.Kept, p.Ops) {
		if op.Do != Receive && op.Do != Race {
			continue
		}
		if count++; i >= len(p.Kept) {
			notes = append(notes, "note-"+strconv.Itoa(count))
		}
	}
	return notes
}

// has reports whether any operation has the verb.
func (p *Plan) has(verb Verb) bool { return p.any(func(op Op) bool { return op.Do == verb }) }

// marks reports whether any operation has the edit.
func (p *Plan) marks(edit Edit) bool { return p.any(func(op Op) bool { return op.Edit == edit }) }

func (p *Plan) any(match func(Op) bool) (found bool) {
	walk(p.UID, p.Ops, func(_ string, op Op) { found = found || match(op) })
	return found
}

// Mixed returns the nth plan of a seed. Consecutive plans go through every kind.
func Mixed(seed uint64, n int) Plan { return mixed(seed, n, false) }

// Portable is Mixed with only the kinds that a worker of the first version can follow.
func Portable(seed uint64, n int) Plan { return mixed(seed, n, true) }

func mixed(seed uint64, n int, portable bool) Plan {
	random := rand.New(rand.NewPCG(seed, uint64(n)))
	upTo := func(ms int) time.Duration { return time.Duration(1+random.IntN(ms)) * time.Millisecond }
	names := 0
	timed := func(verb Verb, takes time.Duration, ops ...Op) Op {
		names++
		op := Op{Do: verb, Name: string(verb) + strconv.Itoa(names), Takes: takes, Ops: ops}
		if random.IntN(10) == 0 {
			op.Edit = Panics
		}
		return op
	}
	edited := func(edit Edit, op Op) Op { op.Edit = edit; return op }
	// Slow steps get caught by faults, and instant ones keep commits in flight.
	op := func(verb Verb, ops ...Op) Op { return timed(verb, time.Duration(random.IntN(2))*upTo(200), ops...) }

	forked := func(plan Plan) Plan {
		steps := slices.DeleteFunc(slices.Clone(plan.Ops), func(op Op) bool { return op.Do != Step && op.Do != Once && op.Do != Tx })
		plan.ForkAt = steps[random.IntN(len(steps))].Name
		return plan
	}

	// The limited queue fills in bursts, and has time to empty in between.
	key, anyKey := "", "key-"+strconv.Itoa(random.IntN(3))
	if n/1000%4 == 0 {
		key = anyKey
	}

	type named struct {
		name string
		plan Plan
	}
	kinds := []named{
		{"steps", Plan{Ops: []Op{op(Step), op(Flaky), op(Step)}}},
		{"once", Plan{Ops: []Op{op(Step), timed(Once, upTo(400)), op(Once)}}},
		{"sleep", Plan{Ops: []Op{op(Step), timed(Sleep, upTo(1500)), op(Step)}}},
		{"signals", Plan{Ops: []Op{op(Receive), op(Step), op(Receive), op(Receive), op(Drained)}}},
		{"children", Plan{Ops: []Op{op(Parallel, op(Child, op(Once)), op(Child, op(Step), op(Child, op(Step)))), op(Step)}}},
		{"cancel", Plan{Cancel: true, Ops: []Op{op(Step), op(Child, op(Step), op(Block))}}},
		{"late-cancel", Plan{Cancel: true, Ops: []Op{op(Step), op(Once), op(Tx)}}},
		{"parallel", Plan{Ops: []Op{op(Parallel, op(Step), op(Once), op(Flaky), op(Sleep), op(Step))}}},
		{"race", Plan{Ops: []Op{timed(Race, upTo(200), timed(Step, upTo(200))), op(Sleep), op(Drained)}}},
		{"tx", Plan{Ops: []Op{op(Tx), op(Tx)}}},
		{"limited", Plan{Key: key, Ops: []Op{timed(Step, upTo(120))}}},
		{"rounds", Plan{Ops: []Op{op(Receive), op(Continue), op(Once), op(Receive), op(Continue), op(Receive), op(Drained)}}},
		{"stream", Plan{Ops: []Op{op(Emit), op(Step), op(Emit), op(Sleep), op(Emit)}}},
		{"delayed", Plan{Delay: upTo(1500), Ops: []Op{op(Step)}}},
		{"deadline", Plan{Timeout: upTo(1500), Ops: []Op{op(Step), op(Block)}}},
		{"pause", Plan{Pause: true, Ops: []Op{op(Step), op(Receive), op(Step)}}},
	}
	newer := []named{
		{"reordered", Plan{Ops: []Op{op(Step), edited(Added, op(Once)), op(Tx), edited(Moved, op(Once)), timed(Sleep, upTo(4000)), op(Step)}}},
		{"renamed", Plan{Ops: []Op{op(Step), edited(Renamed, op(Once)), timed(Sleep, upTo(4000)), op(Step)}}},
		// The last sleep keeps some originals open while they are forked.
		{"forked", forked(Plan{Ops: []Op{
			op(Receive), op(Emit), op(Once), op(Child, op(Once)), op(Tx), op(Parallel, op(Flaky), op(Sleep)), op(Step),
			op(Receive), op(Emit), op(Once), timed(Sleep, upTo(1500)), op(Drained),
		}})},
		{"retried", Plan{Ops: []Op{
			op(Receive), op(Doomed), op(Tx), op(Parallel, op(Shaky), op(Emit), op(Doomed), op(Shaky), op(Once)), op(Shaky), op(Drained),
		}}},
		{"child-retried", Plan{Ops: []Op{op(Once), op(Child, op(Once), op(Shaky), op(Tx)), op(Step)}}},
		// The longer sleep would end early if it were given the removed one's record.
		{"hurried", Plan{Ops: []Op{op(Step), edited(Removed, timed(Sleep, upTo(2000))), timed(Sleep, 2*time.Second+upTo(1000)), op(Step)}}},
	}
	if !portable {
		kinds = append(kinds, newer...)
	}
	kind := kinds[n%len(kinds)]
	// A rush comes faster than the rate allows, and forks and retries add to it. More of them would keep the queue full for good.
	if at := n % 8000; at >= 1000-3*Limits.Rate && at < 1000 {
		kind = named{"rush", Plan{Key: anyKey, Ops: []Op{timed(Step, upTo(20))}}}
		if !portable && n%2 == 0 {
			kind.plan = forked(Plan{Key: anyKey, Ops: []Op{timed(Step, upTo(20)), timed(Step, 0), timed(Shaky, 0)}})
		}
	}
	kind.plan.UID, kind.plan.Pace = fmt.Sprintf("%s-%d", kind.name, n), upTo(300)
	return kind.plan
}
