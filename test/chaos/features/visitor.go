package features

import (
	"errors"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

// shortStay is long enough for the next visitor to overlap, if nothing keeps it out.
const shortStay = 150 * time.Millisecond

var (
	// visitor enters, stays for as long as its input says, and leaves, even if it is cancelled.
	visitor = durable.Workflow[time.Duration, string]{Name: "Visitor", Queue: Queue}
	// dismissal ends a stay.
	dismissal = durable.Signal[bool]{Name: "dismissal"}
)

func visit(ctx durable.Context, stay time.Duration) (string, error) {
	return done, inside(ctx, func() error {
		if _, err := dismissal.Receive(ctx, stay); !errors.Is(err, durable.ErrTimeout) {
			return err
		}
		return nil
	})
}

// inside calls do between entering and leaving.
func inside(ctx durable.Context, do func() error) error {
	if err := record(ctx, entered, ""); err != nil {
		return err
	}
	return errors.Join(do(), record(ctx, left, ""))
}
