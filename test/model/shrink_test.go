package model

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAScriptShrinksToWhatMakesItFail(t *testing.T) {
	s := script{
		programs: []block{{settle{}, loop{2, block{step{"s1", nil, false, 1}, try{block{step{"s2", []int{1, 2}, true, 1}}, nil, true, wrapIt}}}}},
		calls:    []call{stopCall, startCall(0, "run1", "in"), expireCall, deployCall, stopCall},
		noCache:  true,
	}
	s = shrink(s, func(s script) bool {
		m, _ := predict(s)
		return slices.ContainsFunc(m.all(), func(r *run) bool { return r.outcome == errDeclined.Code })
	})
	assert.Equal(t, "W0 = {step s2 failing on calls [1]}\n 1. start W0 as run1 with in\n", s.String())
}

// shrink returns a script that still fails, and from which no one thing can be taken.
func shrink(s script, fails func(script) bool) script {
	// The search goes on from where it last succeeded, since what came before is likely to be needed still.
	candidates := s.simpler()
	for i, tried := 0, 0; tried < len(candidates); {
		if i %= len(candidates); fails(candidates[i]) {
			s = candidates[i]
			candidates, tried = s.simpler(), 0
		} else {
			i, tried = i+1, tried+1
		}
	}
	return s
}

func (s script) simpler() (all []script) {
	for _, calls := range withoutOne(s.calls) {
		all = append(all, script{s.programs, calls, s.noCache, s.viaWorker, s.traced})
	}
	for i, program := range s.programs {
		for _, b := range program.simpler() {
			all = append(all, script{replace(s.programs, i, b), s.calls, s.noCache, s.viaWorker, s.traced})
		}
	}
	if s.noCache {
		all = append(all, script{s.programs, s.calls, false, s.viaWorker, s.traced})
	}
	if s.viaWorker {
		all = append(all, script{s.programs, s.calls, s.noCache, false, s.traced})
	}
	return all
}

func (b block) simpler() []block {
	all := withoutOne(b)
	for i, s := range b {
		for _, statements := range s.simpler() {
			all = append(all, replace(b, i, statements...))
		}
	}
	return all
}

// vary lists a statement's block by itself, and the statement with each simpler form of it.
func vary(b block, with func(block) statement) []block {
	all := []block{b}
	for _, simpler := range b.simpler() {
		all = append(all, block{with(simpler)})
	}
	return all
}

// varyEither is vary for a statement with two blocks.
func varyEither(a, b block, with func(a, b block) statement) []block {
	return append(vary(a, func(a block) statement { return with(a, b) }), vary(b, func(b block) statement { return with(a, b) })...)
}

func withoutOne[S ~[]E, E any](s S) (all []S) {
	for i := range s {
		all = append(all, replace(s, i))
	}
	return all
}

func replace[S ~[]E, E any](s S, i int, with ...E) S { return slices.Concat(s[:i], with, s[i+1:]) }
