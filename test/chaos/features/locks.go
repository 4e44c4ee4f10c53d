package features

import (
	"context"
	"slices"
	"strconv"

	"github.com/datalayer/datalayer-durable/durable"
)

// sized is the size of a scene's lock.
const sized kind = "sized"

// claim is the input of a holder.
type claim struct {
	Size int
	// Keeps has the holder keep the lock after its visit, until it is terminated.
	Keeps bool
}

var (
	holder = durable.Workflow[claim, string]{Name: "Holder", Queue: Queue}
	// keeping is set by a holder that waits to be terminated.
	keeping      = durable.State[bool]{Name: "keeping"}
	plainHolders = []string{"a", "b", "c"}
)

func hold(ctx durable.Context, c claim) (string, error) {
	return done, durable.Lock{Name: "room", Size: c.Size}.Hold(ctx, sibling(ctx, "room"), durable.Forever, func(ctx durable.Context) error {
		if _, err := visit(ctx, shortStay); err != nil || !c.Keeps {
			return err
		}
		if err := keeping.Set(ctx, true); err != nil {
			return err
		}
		_, err := dismissal.Receive(ctx, durable.Forever)
		return err
	})
}

func playLocks(ctx context.Context, c *caller) {
	size := 1 + c.variant%2
	c.note(sized, "", strconv.Itoa(size))
	for _, role := range []string{"terminated", "cancelled"} {
		start(ctx, c, holder, role, claim{Size: size, Keeps: true})
	}
	for _, role := range plainHolders {
		start(ctx, c, holder, role, claim{Size: size})
	}
	// This finds its run in the line, or holding the lock.
	c.insist(ctx, "cancelling", func(ctx context.Context) error {
		return c.Client.Cancel(ctx, c.uid("cancelled"), "as planned")
	}, durable.ErrEnded)
	c.insist(ctx, "waiting for the lock to be kept", func(ctx context.Context) error {
		kept, _, err := keeping.Get(ctx, c.Client, c.uid("terminated"))
		if err == nil && !kept {
			return errNotYet
		}
		return err
	})
	c.insist(ctx, "terminating", func(ctx context.Context) error {
		return c.Client.Terminate(ctx, c.uid("terminated"), "as planned")
	}, durable.ErrEnded)
	c.await(ctx, slices.Concat(plainHolders, []string{"terminated", "cancelled"})...)
	// With a size of one it gets in only if every place has been released.
	start(ctx, c, holder, "last", claim{Size: 1})
	c.await(ctx, "last")
}

func checkLocks(c *checker) {
	size, _ := strconv.Atoi(c.values(sized)[0])
	c.expectInside(size)
	completed := slices.Concat(plainHolders, []string{"last"})
	c.expect(wrongVisits, without(sorted(c.roles(entered)), "cancelled"), append(completed, "terminated")...)
	c.expectEnding(done, completed...)
	c.expectEnding(cancelled, "cancelled")
	c.expectEnding(durable.ErrTerminated.Code, "terminated")
}
