package model

import (
	"fmt"
	"slices"

	"github.com/datalayer/datalayer-durable/durable"
)

// admission is what a run waits for before it begins. A rate's period never passes.
type admission struct {
	// overlap is empty if the run takes no turn.
	overlap durable.Overlap
	// rate is how many runs are let in, or 0 for all.
	rate int
	// skips is set if a run that finds no room in the rate ends, unless it is a retry or a fork.
	skips bool
}

func turnCalls(a *author, m *model, _ picker) []choice[call] {
	return []choice[call]{{m.ifRoom(14) + weightIf(len(m.runs) == 0, 200), func() call {
		uid, text := a.freshUID(), a.name("in")
		how := admission{pick(a, "", durable.OverlapWait, durable.OverlapWait, durable.OverlapSkip, durable.OverlapReplace), pick(a, 0, 0, 2), a.oneIn(2)}
		return call{fmt.Sprintf("start W0 as %s with %s under %+v", uid, text, how), func(s system) string { return created(s.StartUnder(how, uid, text)) }}
	}}}
}

func (m *model) StartUnder(how admission, uid, text string) (bool, error) {
	existed, err := m.Start(0, uid, text)
	if existed || err != nil {
		return existed, err
	}
	r, earlier := m.runs[uid], filter(m.turns, (*run).open)
	r.admission = how
	m.lineUp(r)
	if !m.working && how.overlap != durable.OverlapWait {
		m.unspecified = "an earlier run may end before a worker looks at a later one"
	}
	for _, other := range earlier {
		if how.overlap == durable.OverlapSkip && r.open() {
			m.end(r, durable.Cancelled, durable.ErrSkipped.Code)
		} else if how.overlap == durable.OverlapReplace {
			m.cancelIfItCanBe(other)
		}
	}
	return false, nil
}

// lineUp puts a run that is started, retried or forked at the back of the line.
func (m *model) lineUp(r *run) {
	if r.admitted = false; r.admission.overlap != "" {
		m.turns = append(filter(m.turns, func(other *run) bool { return other != r }), r)
	}
	if !m.working && r.admission.rate > 0 {
		m.unspecified = "whether a run counts against a rate before a worker looks at it"
	}
}

// admit reports whether a run has had its turn and its place within the rate.
func (m *model) admit(r *run) bool {
	switch rate := r.admission.rate; {
	case r.admitted:
	case slices.Index(filter(m.turns, (*run).open), r) > 0:
		r.awaits = []string{"turn"}
	case rate > 0 && r.paused:
	case rate > 0 && m.letIn >= rate && r.admission.skips && !r.retried && r.source == nil:
		m.end(r, durable.Cancelled, durable.ErrSkipped.Code)
	case rate > 0 && m.letIn >= rate:
		r.awaits = []string{"rate"}
	default:
		r.admitted, m.letIn = true, m.letIn+min(rate, 1)
	}
	return r.admitted
}

func (d *deployment) StartUnder(how admission, uid, text string) (bool, error) {
	var options []durable.Option
	if how.overlap != "" {
		options = append(options, durable.OneAtATime("key", how.overlap))
	}
	if how.rate > 0 && how.skips {
		options = append(options, durable.RateLimit("key", how.rate, long))
	} else if how.rate > 0 {
		options = append(options, durable.Throttle("key", how.rate, long))
	}
	return d.start(d.client(), 0, uid, text, options...)
}
