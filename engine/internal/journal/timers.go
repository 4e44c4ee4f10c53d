package journal

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Timers describes the timers of a wait, in order: each by its duration, or as "at" if it names a time.
type Timers []string

const (
	// timerPrefix starts the label by which a record says that a timer won. Its number among the wait's timers follows.
	timerPrefix    = "timer:"
	timerSeparator = " or "
	namedTime      = "at"
)

// Add adds a timer, and returns its label.
func (t *Timers) Add(after time.Duration, at time.Time) string {
	text := namedTime
	if at.IsZero() {
		text = after.String()
	}
	*t = append(*t, text)
	return timerPrefix + strconv.Itoa(len(*t)-1)
}

// NameATime reports whether any of the timers would not begin again with its wait.
func (t Timers) NameATime() bool { return slices.Contains(t, namedTime) }

// Digest is the wait's [Operation.Digest].
func (t Timers) Digest() string { return strings.Join(t, timerSeparator) }

// Relabel finds a recorded wait's winner among the code's timers, which may have changed in number or in order.
// It returns no label if which timer won can't be told.
func (t Timers) Relabel(label, recordedDigest string) string {
	number, isTimer := strings.CutPrefix(label, timerPrefix)
	if !isTimer || recordedDigest == "" || recordedDigest == t.Digest() {
		return label
	}
	recorded := strings.Split(recordedDigest, timerSeparator)
	won, _ := strconv.Atoi(number)
	if won >= len(recorded) {
		return label // The timer was added after the wait had begun.
	}
	if at := slices.Index(t, recorded[won]); at >= 0 {
		return timerPrefix + strconv.Itoa(at)
	}
	if len(recorded) != len(t) || slices.Contains(recorded, t[won]) {
		return ""
	}
	return label
}

// TimedOutOtherwise reports whether a timer ended a named wait whose timers were not those of a digest.
func (op *Operation) TimedOutOtherwise(digest string) bool {
	return op.Digest != "" && op.Digest != digest && !FoundByDigest(op.Key) &&
		op.Done != nil && TimedOut(op.Done)
}

// TimedOut reports whether a record says that a timer ended a wait.
func TimedOut(record *store.Record) bool {
	return record.Kind == durabletype.KindWait && record.Phase == store.PhaseDone && strings.HasPrefix(string(record.Value), `"`+timerPrefix)
}

// Earliest returns the earlier of two deadlines, and treats the zero time as never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
