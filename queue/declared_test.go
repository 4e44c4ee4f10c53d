package queue

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

func TestTheStrictestRateKeepsWithinBoth(t *testing.T) {
	t.Parallel()
	rate := func(runs int, period time.Duration) durabletype.Limits {
		return durabletype.Limits{Rate: runs, Period: period}
	}
	for _, c := range [][3]durabletype.Limits{
		{rate(5, time.Second), {}, rate(5, time.Second)},
		{rate(5, time.Second), rate(9, time.Second), rate(5, time.Second)},
		{rate(5, time.Second), rate(5, time.Minute), rate(5, time.Minute)},
		{rate(10, time.Second), rate(1000, time.Hour), rate(10, 36*time.Second)},
	} {
		assert.Equal(t, c[2], strictest(c[0], c[1]))
		assert.Equal(t, c[2], strictest(c[1], c[0], c[2]))
	}
}

func TestLimitsAreLoosenedOnlyAfterAWholeGrace(t *testing.T) {
	t.Parallel()
	strict, own := durabletype.Limits{Concurrency: 1}, durabletype.Limits{Concurrency: 2}
	k := &limitKeeper{queue: "q", own: own, grace: time.Minute}
	decide := func(seconds int64, stored durabletype.Limits) durabletype.Limits {
		return k.decide(t.Context(), &store.Fleet{Limited: map[string]durabletype.Limits{"q": stored}}, time.Unix(seconds, 0))
	}
	assert.Equal(t, strict, decide(0, strict))
	assert.Equal(t, strict, decide(59, strict))
	assert.Equal(t, own, decide(60, strict))
	assert.Equal(t, own, decide(61, own))
	assert.Equal(t, strict, decide(200, strict), "each loosening has its own grace")
}
