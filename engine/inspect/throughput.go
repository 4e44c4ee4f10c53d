package inspect

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

const (
	// maxEndings bounds the runs of each status that one measurement reads.
	maxEndings  = 50_000
	maxInterval = 24 * time.Hour
)

// Throughput counts the runs that ended in each of the latest intervals.
func (in Inspector) Throughput(ctx context.Context, interval time.Duration) (durabletype.Throughput, error) {
	if interval < time.Second || interval > maxInterval || interval%time.Second != 0 {
		return durabletype.Throughput{}, durabletype.ErrInvalid.Withf("the interval is %s, and must be whole seconds from 1s to %s", interval, maxInterval)
	}
	seconds := int64(interval / time.Second)
	t := durabletype.Throughput{Since: time.Unix((time.Now().Unix()/seconds-durabletype.ThroughputIntervals+1)*seconds, 0)}
	var err error
	t.Endings, err = transition.Ask(ctx, in.runner.CallTimeout, func(ctx context.Context) ([]durabletype.Endings, error) {
		return in.runner.Store.Endings(ctx, t.Since, interval, maxEndings)
	})
	slices.SortFunc(t.Endings, func(a, b durabletype.Endings) int {
		return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Status, b.Status))
	})
	read := map[durabletype.Status]int{}
	for _, endings := range slices.Backward(t.Endings) {
		if read[endings.Status] += endings.Runs; read[endings.Status] == maxEndings {
			t.PartialUntil = endings.Start.Add(interval)
			break
		}
	}
	return t, err
}
