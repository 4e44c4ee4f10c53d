package ops

import (
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Case is one thing that a wait can end on. Make one with the On functions.
type Case struct {
	// topic is set for a signal or a child.
	topic string
	into  any
	// received, if set, is told of the message that won.
	received func(*store.Message)
	branch   *exec.Branch
	timer    bool
	after    time.Duration
	at       time.Time
	// problem is why the case can't be waited for.
	problem error
}

// OnSignal is met by the next signal of a name, whose value is decoded into into.
func OnSignal(name string, into any) Case {
	return Case{topic: store.SignalTopic(name), into: into, problem: durabletype.CheckName("the signal's name", name)}
}

// OnChild is met when a child has ended.
func OnChild(child store.ID) Case { return Case{topic: store.ChildTopic(child)} }

// OnBranch is met when a branch has finished.
func OnBranch(branch *exec.Branch) Case { return Case{branch: branch} }

// OnDelay is met so long after the wait first began.
func OnDelay(d time.Duration) Case { return Case{timer: true, after: d} }

// OnTime is met at a time on the store's clock. The zero time has passed.
func OnTime(at time.Time) Case {
	// Beyond these, times overflow on their way to the store.
	if epoch := time.Unix(0, 0); at.Before(epoch) {
		at = epoch
	} else if at.After(store.Never) {
		at = store.Never
	}
	return Case{timer: true, at: at}
}

// Unmeetable makes the wait that it is given to return err.
func Unmeetable(err error) Case { return Case{problem: err} }
