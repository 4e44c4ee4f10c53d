package queue

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

func TestChoosingStopsWhereARunThatWasNotReadCouldBeNext(t *testing.T) {
	for name, c := range map[string]struct {
		mark store.Candidate
		want []store.ID
	}{
		"of any key":             {store.Candidate{ID: store.ID{1}}, []store.ID{{1}}},
		"of a key that has room": {store.Candidate{ID: store.ID{2}, Key: "c"}, []store.ID{{1}}},
		"of a key that is full":  {store.Candidate{ID: store.ID{2}, Key: "a"}, []store.ID{{1}, {3}}},
	} {
		c.mark.Unread = true
		queue := lockedQueue{QueueLock: store.QueueLock{
			Limits: durabletype.Limits{PerKey: 1}, Room: 10, Running: map[string]int{},
			Candidates: []store.Candidate{c.mark, {ID: store.ID{1}, Key: "a"}, {ID: store.ID{3}}, {ID: store.ID{3}}},
		}}
		chosen, _ := queue.choose(time.Now())
		assert.Equal(t, c.want, chosen, name)
	}
}

func TestChoosingKeepsEachLimitAndTheOrder(t *testing.T) {
	now := time.Unix(1000, 0)
	candidates := []store.Candidate{
		{ID: store.ID{1}, Key: "a", Since: now.Add(-3 * time.Second)},
		{ID: store.ID{2}, Key: "a", Since: now.Add(-2 * time.Second)},
		{ID: store.ID{3}, Key: "b", Since: now.Add(-time.Second), Begun: true},
		{ID: store.ID{4}, Key: "c", Since: now, Priority: durabletype.Urgent},
	}
	for name, c := range map[string]struct {
		limits durabletype.Limits
		want   []store.ID
	}{
		"concurrency counts what runs":   {durabletype.Limits{Concurrency: 3}, []store.ID{{4}, {1}}},
		"a full key lets others past":    {durabletype.Limits{PerKey: 1}, []store.ID{{1}, {3}}},
		"a rate stops only new runs":     {durabletype.Limits{Rate: 2, Period: time.Minute}, []store.ID{{4}, {3}}},
		"old admissions no longer count": {durabletype.Limits{Rate: 2, Period: time.Second}, []store.ID{{4}, {1}, {3}}},
	} {
		queue := lockedQueue{QueueLock: store.QueueLock{
			Limits: c.limits, Room: 10, Candidates: slices.Clone(candidates), Running: map[string]int{"c": 1},
			Recent: []store.Admission{{At: now.Add(-10 * time.Second), Runs: 1}},
		}}
		chosen, _ := queue.choose(now)
		assert.Equal(t, c.want, chosen, name)
	}
}
