package failure

import (
	"errors"
	"time"
)

// delayed marks an error that says when to try again.
type delayed struct {
	error
	delay time.Duration
}

func (d delayed) Unwrap() error { return d.error }

// RetryAfter has err ask for a delay.
func RetryAfter(err error, delay time.Duration) error {
	if err == nil {
		return nil
	}
	return delayed{err, delay}
}

// AskedDelay returns the delay that err asks for, or zero.
func AskedDelay(err error) time.Duration {
	found, _ := errors.AsType[delayed](err)
	return found.delay
}
