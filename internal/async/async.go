// Package async has the small pieces of waiting and waking that the other packages share.
package async

import (
	"context"
	"math/rand/v2"
	"time"
)

// Offer sends unless the channel already has something to say.
func Offer[T any](channel chan T, value T) {
	select {
	case channel <- value:
	default:
	}
}

// Sleep reports whether the time passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

const maxRetryDelay = 250 * time.Millisecond

// RetryDelay is the pause before another try at the store. It doubles from a quarter of a millisecond, with jitter so that rivals fall out of step.
func RetryDelay(attempt int) time.Duration {
	delay := min(250*time.Microsecond<<min(attempt, 16), maxRetryDelay)
	return delay/2 + rand.N(delay/2)
}
