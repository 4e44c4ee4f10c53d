package model

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/datalayer/datalayer-durable/durable"
)

const (
	workflows = 3
	callsEach = 24
	// maxRuns keeps a script quick: nothing is started or forked beyond it.
	maxRuns = 10
	// repeated is in the name of each step or child that a branch may come to more than once.
	repeated = "each"
)

// author makes up a script.
type author struct {
	*rand.Rand
	names    int
	features []feature
	// traced is set once a program looks at its trace.
	traced bool
}

// choice is one thing that an author may write, and how often.
type choice[T any] struct {
	weight int
	write  func() T
}

func choose[T any](a *author, choices []choice[T]) T {
	var urn []func() T
	for _, c := range choices {
		urn = append(urn, slices.Repeat([]func() T{c.write}, c.weight)...)
	}
	return pick(a, urn...)()
}

func pick[T any](a *author, from ...T) T { return from[a.IntN(len(from))] }

// weightIf rules a choice out unless it is allowed.
func weightIf(allowed bool, weight int) int {
	if allowed {
		return weight
	}
	return 0
}

func (a *author) oneIn(n int) bool { return a.IntN(n) == 0 }

func (a *author) name(prefix string) string {
	a.names++
	return fmt.Sprint(prefix, a.names)
}

func generate(seed int) script {
	a := &author{Rand: rand.New(rand.NewPCG(uint64(seed), 0))}
	a.features = a.pickFeatures(seed)
	s := script{noCache: a.oneIn(2), viaWorker: a.oneIn(2)}
	for i := range workflows {
		s.programs = append(s.programs, a.block(scope{workflow: i}, 3-i, 6-2*i))
	}
	if i := a.IntN(4 * workflows); i < workflows {
		s.programs[i] = append(s.programs[i], drainTooSoon{})
	}
	s.traced = a.traced
	m := newModel(s.programs)
	for range callsEach {
		c := a.call(m)
		if m.apply(c); m.unspecified == "" {
			s.calls = append(s.calls, c)
		} else {
			m, _ = predict(s)
		}
	}
	return s
}

// scope is where a statement stands.
type scope struct {
	workflow, depth          int
	inBranch, inLoop, inLock bool
}

// nests reports whether a statement here may have blocks of its own.
func (in scope) nests() bool { return in.depth+in.workflow < 3 }

func (in scope) inner() scope {
	in.depth++
	return in
}

func (a *author) block(in scope, least, most int) block {
	b := make(block, least+a.IntN(most-least+1))
	for i := range b {
		b[i] = a.statement(in)
	}
	return b
}

func (a *author) statement(in scope) statement {
	inner := in.inner()
	branch, turn := inner, inner
	branch.inBranch, turn.inLoop = true, true
	prefix := when(in.inLoop, repeated+"-")
	nests, top := in.nests(), in.depth == 0
	return choose(a, append(a.featureStatements(in), []choice[statement]{
		{14, func() statement { return a.step(prefix) }},
		{7, func() statement {
			return receive{signal: a.signal(), timeout: pick(a, 0, brief, long, durable.Forever, durable.Forever)}
		}},
		{2, func() statement { return drain{signal: a.signal()} }},
		{weightIf(!in.inBranch, 2), func() statement { return set{value: a.name("v")} }},
		{2, func() statement { return appendItem{value: a.name("v")} }},
		{2, func() statement { return settle{} }},
		{weightIf(top, 1), func() statement { return bug{} }},
		{weightIf(top, 1), func() statement { return continueOnce{} }},
		{weightIf(nests, 2), func() statement { return loop{2, a.block(turn, 1, 2)} }},
		{weightIf(nests, 3), func() statement { return both{a.block(inner, 1, 2), a.block(inner, 1, 2)} }},
		{weightIf(nests, 8), func() statement {
			then := pick(a, carryOn, carryOn, carryOnFirst, carryOnFirst, returnIt, wrapIt, joinBoth, flattenIt, replaceIt)
			return try{a.block(inner, 1, 2), a.block(inner, 0, 2), a.oneIn(2), then}
		}},
		{weightIf(top, 3), func() statement { return a.fallBack(turn) }},
		{weightIf(nests, 3), func() statement { return mapItems{a.name("m"), 2 + a.IntN(2), 1 + a.IntN(3), a.block(branch, 1, 2)} }},
		{weightIf(nests, 2), func() statement { return alongside{a.name("g"), a.block(branch, 1, 2), a.block(inner, 0, 2)} }},
		{weightIf(nests && in.workflow < workflows-1, 6), func() statement {
			return child{
				name: a.name(prefix + "c"), workflow: in.workflow + 1 + a.IntN(workflows-1-in.workflow),
				hasUID: a.oneIn(2), outlives: a.oneIn(2), meanwhile: a.block(inner, 0, 1),
			}
		}},
	}...))
}

func (a *author) step(prefix string) statement {
	s := step{name: a.name(prefix + "s"), fails: pick(a, nil, nil, nil, nil, []int{1}, []int{1}, []int{2}, []int{1, 2}), attempts: 1}
	switch a.IntN(8) {
	case 0:
		s.atMostOnce = true
	case 1:
		s.attempts = 2
	case 2:
		s.name = repeated
	}
	return s
}

// fallBack has one step fail for several items, and handles only the first failure. Chance would seldom write that.
func (a *author) fallBack(in scope) statement {
	in.inBranch = a.oneIn(2)
	body := block{try{block{step{name: a.name(repeated), fails: []int{1, 2}, attempts: 1}}, a.block(in, 0, 1), false, carryOnFirst}}
	if in.inBranch {
		return mapItems{a.name("m"), 2, 2, body}
	}
	return loop{2, body}
}

func (a *author) signal() string { return pick(a, "ping", "ping", "vote") }

func (a *author) freshUID() string { return fmt.Sprint("run", 1+a.IntN(6)) }

// call looks at the model, so that most calls go to a run that they can do something to.
func (a *author) call(m *model) call {
	runs := m.all()
	target := func(suits func(*run) bool) *run {
		suitable := slices.DeleteFunc(slices.Clone(runs), func(r *run) bool { return !suits(r) })
		if len(suitable) == 0 || a.oneIn(8) {
			return pick(a, append(runs, &run{view: view{uid: "run0"}})...)
		}
		return pick(a, suitable...)
	}
	// likely is the weight of a call that suits some runs only.
	likely := func(suits func(*run) bool, weight int) int {
		return max(1, weightIf(slices.ContainsFunc(runs, suits), weight))
	}
	open := func(r *run) bool { return !r.status.Ended() }
	failed := func(r *run) bool { return r.status == durable.Failed }
	paused := func(r *run) bool { return r.paused }
	hasSteps := func(r *run) bool { return len(r.stepNames()) > 0 }
	room := len(runs) < maxRuns

	return choose(a, append(a.featureCalls(m, target), []choice[call]{
		{weightIf(room, 2) + weightIf(room && !slices.ContainsFunc(runs, open), 5) + weightIf(len(runs) == 0, 100), func() call { return startCall(pick(a, 0, 0, 0, 0, 1), a.freshUID(), a.name("in")) }},
		{likely(open, 14), func() call {
			r := target(open)
			signal := pick(a, slices.Concat(r.awaits, r.awaits, r.names(kindReceive), []string{a.signal()})...)
			if isUpdate(signal) {
				signal = a.signal()
			}
			return sendCall(r.uid, signal, a.name("x"), pick(a, "", "", "k1", "k2"))
		}},
		{likely(open, 5), func() call { return runCall("cancel", system.Cancel, target(open).uid) }},
		{1, func() call { return runCall("terminate", system.Terminate, target(open).uid) }},
		{likely(open, 2), func() call { return runCall("pause", system.Pause, target(open).uid) }},
		{likely(paused, 6), func() call { return runCall("resume", system.Resume, target(paused).uid) }},
		{likely(failed, 14), func() call { return retryCall(target(failed).uid, nil) }},
		{likely(failed, 3), func() call {
			r, redo := target(failed), []string{}
			for _, rec := range r.way {
				if rec.kind == kindStep && rec.failed() && !a.oneIn(3) {
					redo = append(redo, rec.name)
				}
			}
			return retryCall(r.uid, redo)
		}},
		{weightIf(room, likely(hasSteps, 6)), func() call {
			r := target(hasSteps)
			return forkCall(r.uid, pick(a, slices.Concat(r.stepNames(), r.stepNames(), []string{pick(a, "", repeated)})...), a.freshUID())
		}},
		{1, func() call { return expireCall }},
		{weightIf(m.working, 3), func() call { return stopCall }},
		{1 + weightIf(!m.working, 6), func() call { return pick(a, deployCall, restartCall) }},
	}...))
}

func (r *run) stepNames() []string { return r.names(kindStep) }

func (r *run) names(kind kind) (names []string) {
	for _, rec := range r.way {
		if rec.kind == kind {
			names = append(names, rec.name)
		}
	}
	return names
}
