package walker

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
)

// A child wakes its parent with a signal, because signals are kept through a crash and a continue-as-new, and until the
// parent waits. Two timers cover what the signal can't: see closing and recheckEvery.
const (
	// NotifyParent names a child's last call, which sends the signal. It is no step of the entry: the host makes it.
	NotifyParent = "notify_parent"
	// ChildEnded is that signal. Its payload is the child's uid, and no caller can send it.
	ChildEnded = "$child_ended"

	// recheckEvery bounds how long a parent waits for a child that sent nothing, such as one that timed out in Temporal.
	recheckEvery = time.Minute
)

var (
	notifyParent = catalog.StepInfo{Name: NotifyParent, When: catalog.Ending, Retry: catalog.Retry{Attempts: catalog.Forever}}
	// closing spaces the parent's checks of a child that has sent its signal, and whose ending is yet to be stored.
	closing = catalog.Retry{Delay: 20 * time.Millisecond, MaxDelay: 5 * time.Second}
)

// watchChildren turns a wait's children into the signal and the timer that a host understands.
func (w *walk) watchChildren(wait catalog.Wait) *catalog.Wait {
	if len(wait.Children) == 0 {
		return &wait
	}
	recheck := recheckEvery
	for _, uid := range wait.Children {
		if checks := w.Notified[uid]; checks > 0 {
			w.Notified[uid]++
			recheck = min(recheck, closing.Backoff(checks))
		}
	}
	wait.Signals = append(slices.Clip(wait.Signals), ChildEnded)
	if wait.For <= 0 || recheck < wait.For {
		wait.For = recheck
	}
	return &wait
}

// childEnded notes a ChildEnded signal.
func (w *walk) childEnded(payload json.RawMessage) (woke catalog.Wake) {
	_ = json.Unmarshal(payload, &woke.Child) // without a uid the step is still called, and checks its children
	if w.Notified == nil {
		w.Notified = map[string]int{}
	}
	w.Notified[woke.Child] = 1
	return woke
}
