package mistakes

import (
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

func underALock(ctx durable.Context, lock durable.Lock) {
	total := 0
	lock.Hold(ctx, "key", time.Hour, func(ctx durable.Context) error {
		total++        // The function is no branch, so it may set this.
		_ = time.Now() // want `reads the clock`
		return nil
	})
	durable.Do(ctx, "step", func(context.Context) error {
		return lock.Hold(ctx, "key", 0, nil) // want `step`
	})
}
