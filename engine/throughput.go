package engine

import (
	"cmp"
	"context"
	"slices"
	"time"
)

const (
	// ThroughputIntervals is how many intervals a [Throughput] spans, counting the one under way.
	ThroughputIntervals = 60
	// maxEndings bounds the runs of each status that one measurement reads.
	maxEndings  = 50_000
	maxInterval = 24 * time.Hour
)

// Endings counts the runs of a queue that ended in one way during one interval.
type Endings struct {
	Queue  string
	Status Status
	// Start is when the interval began: a multiple of its length, in Unix time.
	Start time.Time
	Runs  int
}

// Throughput counts the runs that ended lately.
type Throughput struct {
	// Since is when the first interval began.
	Since time.Time
	// PartialUntil is set if there were too many runs to count. The counts before it are too low.
	PartialUntil time.Time
	// Endings is in order of time, and has no count of zero.
	Endings []Endings
}

// Throughput counts the runs that ended in each of the latest intervals.
func (e *Engine) Throughput(ctx context.Context, interval time.Duration) (Throughput, error) {
	if interval < time.Second || interval > maxInterval || interval%time.Second != 0 {
		return Throughput{}, ErrInvalid.Withf("the interval is %s, and must be whole seconds from 1s to %s", interval, maxInterval)
	}
	seconds := int64(interval / time.Second)
	t := Throughput{Since: time.Unix((time.Now().Unix()/seconds-ThroughputIntervals+1)*seconds, 0)}
	var err error
	t.Endings, err = ask(ctx, e.options.CallTimeout, func(ctx context.Context) ([]Endings, error) {
		return e.store.Endings(ctx, t.Since, interval, maxEndings)
	})
	slices.SortFunc(t.Endings, func(a, b Endings) int {
		return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Status, b.Status))
	})
	read := map[Status]int{}
	for _, endings := range slices.Backward(t.Endings) {
		if read[endings.Status] += endings.Runs; read[endings.Status] == maxEndings {
			t.PartialUntil = endings.Start.Add(interval)
			break
		}
	}
	return t, err
}
