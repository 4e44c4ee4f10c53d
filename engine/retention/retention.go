// Package retention deletes ended runs: one that is named, or those that have outlived their time.
package retention

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/names"
)

const forever = time.Duration(math.MaxInt64)

// Policy says how long each ended run is kept.
type Policy struct {
	// keep has a time for a workflow and a status, either or both of which may be empty.
	keep map[durabletype.RetentionRule]time.Duration
	// named lists the workflows that have a rule.
	named []string
	// unknown lists those of them that the worker lacks, whose spelling it could not check.
	unknown []string
}

// NewPolicy checks the rules. The runs that none fits are kept for otherwise, or for ever if that is zero.
// A rule's workflow is spelt as one of the known, if it matches one.
func NewPolicy(otherwise time.Duration, rules []durabletype.RetentionRule, known []string) (Policy, error) {
	p := Policy{keep: map[durabletype.RetentionRule]time.Duration{{}: cmp.Or(otherwise, forever)}}
	for _, rule := range rules {
		spelt, err := names.Match(rule.Workflow, known)
		fits := durabletype.RetentionRule{Workflow: cmp.Or(spelt, names.Tidy(rule.Workflow)), Status: rule.Status}
		switch err = cmp.Or(err, durabletype.CheckOptionalName("a retention rule's workflow", fits.Workflow)); {
		case err != nil:
			return p, err
		case fits == durabletype.RetentionRule{}:
			return p, durabletype.ErrInvalid.Withf("a retention rule names neither a workflow nor a status; Retention is for all runs")
		case rule.Status != "" && !rule.Status.Ended():
			return p, durabletype.ErrInvalid.Withf("a retention rule's status is %q, and must be completed, failed or cancelled", rule.Status)
		case rule.Keep <= 0:
			return p, durabletype.ErrInvalid.Withf("a retention rule must keep its runs for more than no time")
		case p.keep[fits] != 0:
			return p, durabletype.ErrInvalid.Withf("two retention rules are for the workflow %q and the status %q", fits.Workflow, fits.Status)
		}
		if p.keep[fits] = rule.Keep; fits.Workflow != "" && !slices.Contains(p.named, fits.Workflow) {
			if p.named = append(p.named, fits.Workflow); spelt == "" {
				p.unknown = append(p.unknown, fits.Workflow)
			}
		}
	}
	return p, p.checkSpelling(known)
}

// checkSpelling refuses what looks like a slip in the name of a known workflow, whose runs the rule would then not keep.
func (p Policy) checkSpelling(known []string) error {
	for rule := range p.keep {
		for _, own := range known {
			hasItsOwn := p.keep[durabletype.RetentionRule{Workflow: own, Status: rule.Status}] != 0
			if slices.Contains(p.unknown, rule.Workflow) && !hasItsOwn && differByASlip(rule.Workflow, own) {
				return durabletype.ErrInvalid.Withf("a retention rule is for %q, which this worker lacks, and which is much like %q; "+
					"correct it or, if it is another worker's, give %[2]q a rule of its own with the same status", rule.Workflow, own)
			}
		}
	}
	return nil
}

// differByASlip reports whether one letter was added, dropped or changed, or two were swapped.
func differByASlip(one, other string) bool {
	a, b := []rune(strings.ToLower(one)), []rune(strings.ToLower(other))
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for len(a) > 0 && len(b) > 0 && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) <= 1 && len(b) <= 1 || len(a) == 2 && slices.Equal(b, []rune{a[1], a[0]})
}

// respelt returns the policy with rules for those of the runs' workflows that a rule names in another letter case, if there are any.
func (p Policy) respelt(runs []store.Run) (_ Policy, changed bool) {
	for _, run := range runs {
		isMeant := func(name string) bool {
			return strings.EqualFold(name, run.Workflow) && slices.Contains(p.unknown, name)
		}
		if slices.Contains(p.named, run.Workflow) || !slices.ContainsFunc(p.named, isMeant) {
			continue
		}
		written := p.keep
		p.keep, p.named, changed = maps.Clone(written), append(slices.Clip(p.named), run.Workflow), true
		for rule, keep := range written {
			if isMeant(rule.Workflow) {
				rule.Workflow = run.Workflow
				p.keep[rule] = max(p.keep[rule], keep)
			}
		}
	}
	return p, changed
}

// Deletes reports whether any run is kept for less than ever.
func (p Policy) Deletes() bool { return len(p.expired()) > 0 }

// expired returns the queries for the runs that are past their time.
func (p Policy) expired() (queries []store.ListQuery) {
	type rule = durabletype.RetentionRule
	for _, status := range []durabletype.Status{durabletype.Completed, durabletype.Failed, durabletype.Cancelled} {
		for _, workflow := range append([]string{""}, p.named...) {
			query := store.ListQuery{
				Filter: durabletype.Filter{Workflow: workflow, Statuses: []durabletype.Status{status}}, AnyOrder: true,
				EndedAgo: cmp.Or(p.keep[rule{Workflow: workflow, Status: status}], p.keep[rule{Workflow: workflow}], p.keep[rule{Status: status}], p.keep[rule{}]),
			}
			if workflow == "" {
				query.ExceptWorkflows = p.named
			}
			if query.EndedAgo != 0 && query.EndedAgo != forever {
				queries = append(queries, query)
			}
		}
	}
	return queries
}

// Purger returns the task that deletes the runs which are past their time, a batch at a time. It reports whether there may be more.
func (p Policy) Purger(s store.Store) func(context.Context) (more bool, err error) {
	// A pass through the rules that deletes little is followed by a rest of so many times its length.
	const restFactor = 20
	batch, queries, next := transition.BatchSize, p.expired(), 0
	var restUntil time.Time
	purge := func(ctx context.Context) (int, error) {
		if len(p.keep) == 1 {
			return s.Purge(ctx, queries[0].EndedAgo, batch)
		}
		deleted, began := 0, time.Now()
		for range queries {
			query := queries[next]
			if query.Limit = batch - deleted; query.Limit == 0 {
				return deleted, nil
			}
			next = (next + 1) % len(queries)
			runs, err := s.List(ctx, query)
			if respelt, changed := p.respelt(runs); changed {
				p, queries, next = respelt, respelt.expired(), 0
				return deleted, err
			}
			if err == nil && len(runs) > 0 {
				var n int
				n, err = s.Delete(ctx, runs)
				deleted += n
			}
			if err != nil {
				return deleted, err
			}
		}
		if deleted < batch {
			restUntil = time.Now().Add(restFactor * time.Since(began))
		}
		return deleted, nil
	}
	return func(ctx context.Context) (bool, error) {
		if time.Now().Before(restUntil) {
			return false, nil
		}
		deleted, err := purge(ctx)
		switch {
		case err != nil:
			batch = max(batch/4, 1) // Their histories may be too long for one transaction.
		case deleted == batch:
			batch = min(batch*2, transition.BatchSize)
			return true, nil
		}
		return false, err
	}
}
