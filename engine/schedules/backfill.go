package schedules

import (
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/cron"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// maxBackfill keeps a mistyped year from starting millions of runs.
const maxBackfill = 10_000

// Backfill has the workers start a run for each past tick in a range, both ends included, that has none.
func (k Keeper) Backfill(ctx context.Context, call Call, from, to time.Time) error {
	if from.Unix() < 0 || to.Before(from) {
		return durabletype.ErrInvalid.Withf("a backfill needs a start in 1970 or later, and an end that is not before it")
	}
	return k.withSchedule(ctx, call, durabletype.ActionBackfill, func(t *transition.Txn, s *lockedSchedule) (transition.Stage, error) {
		if s.repeated() {
			return nil, nil
		}
		first, last, err := s.ticksBetween(from, earlier(to, t.Now))
		switch old := s.Backfill; {
		case err != nil:
			return nil, err
		case old == nil:
			s.Backfill = &store.Backfill{
				Backfill: durabletype.Backfill{First: first, Last: last, Next: first, Overlapping: call.Overlapping},
				Cron:     s.Cron, TimeZone: s.TimeZone, By: call.By,
			}
			s.save(t)
		case !old.First.Equal(first) || !old.Last.Equal(last) || old.Overlapping != call.Overlapping:
			return nil, durabletype.ErrConflict.Withf("another backfill is under way, from %s to %s; wait for it, or end it by pausing the schedule",
				old.First.Format(time.RFC3339), old.Last.Format(time.RFC3339))
		}
		return nil, nil
	})
}

func (s *lockedSchedule) ticksBetween(from, to time.Time) (first, last time.Time, err error) {
	first = s.ticks.From(from, s.Next)
	for tick, count := first, 1; !tick.IsZero() && !tick.After(to); tick, count = s.ticks.After(tick), count+1 {
		if last = tick; count > maxBackfill {
			return first, last, durabletype.ErrInvalid.Withf("the range has more than %d ticks; backfill up to %s first", maxBackfill, tick.Add(-time.Second).Format(time.RFC3339))
		}
	}
	if last.IsZero() {
		err = durabletype.ErrInvalid.Withf("the range has no tick that has passed")
	}
	return first, last, err
}

// backfillsInTurn reports whether a backfill is under way whose runs go one at a time.
func backfillsInTurn(s *store.Schedule) bool {
	return s.Backfill != nil && !s.Backfill.Overlapping && s.Overlap != durabletype.OverlapAllow
}

// backfill starts the next runs of a schedule's backfill. The insert of a tick that has its run does nothing.
func backfill(t *transition.Txn, s *store.Schedule, previousOpen bool) error {
	b := *s.Backfill // The memory store still holds the original.
	ticks, err := cron.Parse(b.Cron, b.TimeZone)
	if err != nil {
		return err
	}
	count := ticksPerPass
	if oneAtATime := backfillsInTurn(s); oneAtATime && previousOpen {
		s.DueAt = earlier(s.DueAt, t.Now.Add(overlapPoll))
		return nil
	} else if oneAtATime {
		count = 1
		s.SetLastBackfilled(tickUID(s, b.Next))
	}
	for range count {
		t.Insert(runAt(s, b.Next, b.By))
		if !b.Next.Before(b.Last) {
			s.Backfill = nil
			return nil
		}
		b.Next = ticks.After(b.Next)
	}
	s.Backfill, s.DueAt = &b, earlier(s.DueAt, t.Now)
	return nil
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
