package replaycheck

import (
	"cmp"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

const (
	maxExamples = 5
	// maxGroups bounds the reasons that are told apart. A panic's text may differ for every run.
	maxGroups = 200
)

// summary groups runs by verdict.
type summary struct {
	report durabletype.ReplayReport
	groups map[groupKey]int
}

type groupKey struct {
	workflow, reason string
	outlook          durabletype.Outlook
	provisional      bool
}

func newSummary() *summary { return &summary{groups: map[groupKey]int{}} }

func (s *summary) add(run *store.Run, verdict *durabletype.Verdict) {
	if s.report.Runs++; verdict.Outlook == durabletype.Stalls {
		s.report.Stalls++
	}
	key := groupKey{run.Workflow, verdict.Reason, verdict.Outlook, verdict.Provisional}
	if _, known := s.groups[key]; !known && len(s.groups) >= maxGroups && key.reason != "" {
		key.reason = "other reasons"
	}
	if _, known := s.groups[key]; !known {
		s.groups[key] = len(s.report.Groups)
		group := durabletype.ReplayGroup{Workflow: run.Workflow, Verdict: *verdict}
		group.Reason = key.reason
		s.report.Groups = append(s.report.Groups, group)
	}
	group := &s.report.Groups[s.groups[key]]
	if group.Runs++; len(group.Examples) < maxExamples {
		group.Examples = append(group.Examples, run.UID)
	}
}

func (s *summary) sorted() *durabletype.ReplayReport {
	worstFirst := []durabletype.Outlook{durabletype.Stalls, durabletype.NoWorkflow, durabletype.GoesOn, durabletype.Fits}
	slices.SortStableFunc(s.report.Groups, func(a, b durabletype.ReplayGroup) int {
		return cmp.Or(cmp.Compare(slices.Index(worstFirst, a.Outlook), slices.Index(worstFirst, b.Outlook)), cmp.Compare(b.Runs, a.Runs))
	})
	return &s.report
}
