package features

import (
	"context"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
)

const (
	throttleRuns, throttlePeriod = 2, time.Second
)

var (
	waiters   = []string{"a", "b", "c"}
	throttled = []string{"a", "b", "c", "d", "e"}
)

func playTurns(ctx context.Context, c *caller) {
	turn := func(role string, stay time.Duration, policy durable.Overlap) {
		start(ctx, c, visitor, role, stay, durable.OneAtATime(c.scene, policy))
	}
	for _, role := range waiters {
		turn(role, shortStay, durable.OverlapWait)
	}
	turn("replaced", durable.Forever, durable.OverlapWait)
	turn("skipped", shortStay, durable.OverlapSkip)
	c.await(ctx, waiters...)
	c.await(ctx, "skipped")
	turn("last", shortStay, durable.OverlapReplace)
	c.await(ctx, "replaced", "last")
}

func checkTurns(c *checker) {
	c.expectInside(1)
	completed := slices.Concat(waiters, []string{"last"})
	// The run that is replaced may not have begun by then.
	c.expect(wrongVisits, without(c.roles(entered), "replaced"), completed...)
	c.expectEnding(done, completed...)
	c.expectEnding(cancelled, "replaced")
	c.expectEnding(durable.ErrSkipped.Code, "skipped")
}

func playThrottle(ctx context.Context, c *caller) {
	c.note(began, "", "")
	for _, role := range throttled {
		start(ctx, c, visitor, role, 0, durable.Throttle(c.scene, throttleRuns, throttlePeriod))
	}
	c.await(ctx, throttled...)
}

// checkThrottle counts from the first start, since a fault can bunch up runs that were let in at the right times.
func checkThrottle(c *checker) {
	for i, f := range c.all(entered) {
		if after := f.At.Sub(c.when(began)); after < time.Duration(i/throttleRuns)*throttlePeriod {
			c.violate(workload.TooEarly, "%d throttled runs began within %s", i+1, after)
		}
	}
	c.expect(wrongVisits, sorted(c.roles(entered)), throttled...)
	c.expectEnding(done, throttled...)
}

// playRateLimit has a period that no scene outlasts.
func playRateLimit(ctx context.Context, c *caller) {
	for _, role := range throttled {
		start(ctx, c, visitor, role, 0, durable.RateLimit(c.scene, throttleRuns, 24*time.Hour))
	}
	c.await(ctx, throttled...)
}

func checkRateLimit(c *checker) {
	c.expect(wrongVisits, sorted(c.roles(entered)), throttled[:throttleRuns]...)
	c.expectEnding(done, throttled[:throttleRuns]...)
	c.expectEnding(durable.ErrSkipped.Code, throttled[throttleRuns:]...)
}
