package model

import (
	"fmt"
	"slices"

	"github.com/datalayer/datalayer-durable/durable"
)

func (m *model) Cancel(uid string) error { return m.cancelFor(uid, m.intervention("cancel")) }

func (m *model) cancelFor(uid, intervention string) error {
	return m.ifOpen(uid, func(r *run) error {
		if r.settled {
			return durable.ErrEnded
		}
		if !r.cancelled {
			r.interventions = append(r.interventions, intervention)
			m.cancel(r)
		}
		return nil
	})
}

func (m *model) cancel(r *run) {
	r.cancelled, r.paused, m.passing = true, false, append(m.passing, r)
	for child, ending := range r.endings {
		if ending.status == durable.Completed {
			r.completedBeforeCancel = append(r.completedBeforeCancel, child.uid)
		}
	}
	if !r.begun {
		if r.source != nil && r.admission != (admission{}) {
			m.unspecified = "whether a fork with nothing to clean up waits for its turn"
		}
		m.end(r, durable.Cancelled, durable.ErrCancelled.Code)
	}
}

// passCancelsOn cancels the children of cancelled runs, which takes a worker.
func (m *model) passCancelsOn() {
	for ; len(m.passing) > 0; m.passing = m.passing[1:] {
		for _, child := range m.passing[0].children {
			if child.status.Ended() || child.cancelled {
				continue
			}
			if before := child.progress(); !child.paused {
				if m.execute(child); child.progress() != before {
					m.unspecified = "a child that can go on races with its parent's cancel"
				}
			}
			if !child.settled && !child.status.Ended() {
				m.cancel(child)
			}
		}
	}
}

// hasCancelsToPass reports whether a cancel has yet to reach a child of which something holds.
func (m *model) hasCancelsToPass(to func(child *run) bool) bool {
	return slices.ContainsFunc(m.passing, func(r *run) bool { return slices.ContainsFunc(r.children, to) })
}

func (r *run) progress() string { return fmt.Sprint(r.begun, r.status, r.round, len(r.way)) }

func (m *model) Terminate(uid string) error {
	return m.ifOpen(uid, func(r *run) error {
		r.note(m, "terminate")
		m.terminate(r)
		return nil
	})
}

func (m *model) terminate(r *run) {
	m.end(r, durable.Cancelled, durable.ErrTerminated.Code)
	m.passing = append(m.passing, r)
}
