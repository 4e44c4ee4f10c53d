package durable

import (
	"time"

	"github.com/datalayer/datalayer-durable/engine/exec/ops"
)

// Case is one thing that a [Race] can end on: [After], [At], [Signal.Into] or a [*Future].
type Case interface{ condition() ops.Case }

type condition ops.Case

func (c condition) condition() ops.Case { return ops.Case(c) }

// After is the case met so long after the race first began, across any restart.
func After(d time.Duration) Case { return condition(ops.OnDelay(d)) }

// At is the case met at a time, by the database's clock.
func At(t time.Time) Case { return condition(ops.OnTime(t)) }

// Race waits, holding no slot, until one of the cases is met. It records which, and returns its index.
// The others are not affected: their signals stay buffered, and their futures go on.
func Race(ctx Context, name string, cases ...Case) (int, error) {
	conditions := make([]ops.Case, len(cases))
	for i, c := range cases {
		if c != nil {
			conditions[i] = c.condition()
		}
	}
	return ops.Wait(ctx.branch, name, ctx.ignoresCancel, conditions...)
}

// Sleep waits, holding no slot, across any restart. It returns early only for a cancel.
func Sleep(ctx Context, d time.Duration) error {
	_, err := Race(ctx, "sleep", After(d))
	return err
}
