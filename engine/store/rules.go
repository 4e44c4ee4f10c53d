package store

import (
	"cmp"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// Turn has the runs of a workflow that share a key go one at a time.
type Turn struct {
	Key     string
	Overlap durabletype.Overlap
}

// Rate lets so many of the runs of a workflow that share a key begin in any period.
type Rate struct {
	Key    string
	Runs   int
	Period time.Duration
	// Skips ends a run that finds no room, instead of having it wait.
	Skips bool
}

// Rules checks the start's turn and rate, and returns them in the order in which the run must pass them.
// The rate comes last, so that it counts the run when that can really begin.
func (s *Start) Rules() (rules []Rule, _ error) {
	if turn := s.Turn; turn != nil {
		key := names.Tidy(turn.Key)
		if err := durabletype.CheckName("the key of OneAtATime", key); err != nil {
			return nil, err
		}
		rule := Rule{Line: LineName(durabletype.OnTurn, s.Workflow, key), Size: 1}
		switch turn.Overlap {
		case durabletype.OverlapWait:
		case durabletype.OverlapSkip, durabletype.OverlapReplace:
			rule.Overlap = turn.Overlap
		default:
			return nil, durabletype.ErrInvalid.Withf("the policy %q of OneAtATime is none of wait, skip and replace", turn.Overlap)
		}
		rules = append(rules, rule)
	}
	if rate := s.Rate; rate != nil {
		key := names.Tidy(rate.Key)
		if err := cmp.Or(durabletype.CheckName("the rate's key", key), durabletype.CheckPlaces("the rate's number of runs", rate.Runs)); err != nil {
			return nil, err
		}
		if rate.Period < time.Millisecond {
			return nil, durabletype.ErrInvalid.Withf("the rate's period %s is under a millisecond", rate.Period)
		}
		rule := Rule{Line: LineName(durabletype.OnRate, s.Workflow, key), Size: rate.Runs, Period: rate.Period}
		if rate.Skips {
			rule.Overlap = durabletype.OverlapSkip
		}
		rules = append(rules, rule)
	}
	return rules, nil
}
