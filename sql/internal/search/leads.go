package search

import (
	"fmt"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// lead is the filter whose index a search walks. The other filters are checked on each run that it gives.
type lead int

const (
	byStatus lead = iota
	byCode
	byKey
	byLabel
	byKind
	// byPrefix has its runs in no order of time, so it leads only if they are rare.
	byPrefix
)

const (
	// rare is the number of runs below which a lead is simply read to its end.
	rare = 1000
	// common is the number from which it is no longer told apart from larger ones.
	common = 20_000
)

// countedUpTo is lower for the indexes that can't be counted without reading their runs, and for a prefix.
func (l lead) countedUpTo() int {
	if l == byCode || l == byKey || l == byPrefix {
		return rare
	}
	return common
}

// Size is how many runs a lead would give, or [common].
type Size struct {
	Lead lead
	Runs int
}

// namesRuns reports whether the query is for one run or one run's children, which needs no lead.
func (s *search) namesRuns() bool { return s.UID != "" || s.ParentUID != "" }

// leads lists those that the query has, but for a prefix, in the order in which common ones are preferred.
func (s *search) leads() (leads []lead) {
	if s.namesRuns() {
		return nil
	}
	// The index of labels doesn't tell one open status from another.
	open := slices.DeleteFunc(slices.Clone(s.Statuses), durabletype.Status.Ended)
	someOpen := len(open) > 0 && len(open) < len([]durabletype.Status{durabletype.Queued, durabletype.Running, durabletype.Waiting, store.Stalled})
	for l, given := range []bool{
		byCode: len(s.Codes) > 0, byKey: s.Key != "", byLabel: len(s.Labels) > 0,
		byKind: s.Workflow != "" || len(s.ExceptWorkflows) > 0 || s.Queue != "" || s.Version != "" || s.Unserved || someOpen && len(s.Labels) > 0,
	} {
		if given {
			leads = append(leads, lead(l))
		}
	}
	return leads
}

// follow makes the smallest of the leads the search's own. Without sizes it takes the first.
func (s *search) follow(sizes []Size) *search {
	chosen := Size{Lead: append(s.leads(), byStatus)[0], Runs: common}
	for _, size := range sizes {
		if size.Runs < chosen.Runs {
			chosen = size
		}
	}
	s.lead, s.leadIsRare = chosen.Lead, chosen.Runs < rare
	return s
}

// Sizes reads a [Size] for each of the filters that a query could be led by, if there is a choice to make.
// PostgreSQL can't make it: it has no statistics for a partial index, and none for a status within a filter.
func Sizes(query store.ListQuery) (_ Statement, needed bool) {
	s := newSearch(query)
	leads := s.leads()
	if s.UIDPrefix != "" && !s.namesRuns() {
		leads = append(leads, byPrefix)
	} else if len(leads) == 0 || len(leads) == 1 && (s.CreatedBefore.IsZero() || !slices.ContainsFunc(s.Statuses, durabletype.Status.Ended)) {
		return Statement{}, false
	}
	s.sizing, s.counting = true, true
	var parts []string
	measure := func() {
		var walks []string
		for _, p := range s.paths(true) {
			walks = append(walks, p.read("1", fmt.Sprintf(" ORDER BY %s, %s LIMIT %d", p.at, p.id, s.lead.countedUpTo())))
		}
		parts = append(parts, fmt.Sprintf("SELECT %d AS lead, CASE WHEN count(*) < %d THEN count(*) ELSE %d END AS runs FROM (SELECT FROM (%s) AS found LIMIT %[2]d) AS counted",
			s.lead, s.lead.countedUpTo(), common, strings.Join(walks, "\nUNION ALL ")))
	}
	for _, s.lead = range leads {
		if s.lead != byLabel {
			measure()
			continue
		}
		for name, value := range query.Labels {
			s.Labels = map[string]string{name: value}
			measure()
		}
	}
	return s.statement(strings.Join(parts, "\nUNION ALL ")), true
}
