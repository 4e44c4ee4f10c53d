package durable

import (
	"time"

	"github.com/datalayer/datalayer-durable/durable/internal/option"
	"github.com/datalayer/datalayer-durable/engine"
)

// TotalTimeout bounds a step from its first attempt on, through retries, crashes and pauses, by the database's clock.
// It ends the context of the attempt in flight, and the step fails with [ErrTimeout] as soon as no attempt
// could begin in time. It costs one more record. Zero is no bound.
func TotalTimeout(d time.Duration) Option {
	return Option{"TotalTimeout", option.ForSteps, func(s *settings) { s.TotalTimeout = d }}
}

// ProgressTimeout ends the context of an attempt that goes so long without a [Progress.Save]. The attempt then
// fails with [ErrTimeout], and the step's [Retry] policy applies. Zero is no bound.
func ProgressTimeout(d time.Duration) Option {
	return Option{"ProgressTimeout", option.ForSteps, func(s *settings) { s.ProgressTimeout = d }}
}

// RetryAfter marks a step's error with how long to wait before the next attempt, as a Retry-After header asks.
// A positive delay takes the place of the [Retry] policy's, even beyond its MaxDelay. It adds no attempt
// to those that the policy allows. It returns nil if err is nil.
func RetryAfter(err error, delay time.Duration) error { return engine.RetryAfter(err, delay) }
