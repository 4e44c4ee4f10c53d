package durabletype

import (
	"cmp"
	"slices"
)

// Grouping is what runs are counted by. The zero value makes no groups.
type Grouping string

// The groupings.
const (
	ByStatus    Grouping = "status"
	ByWorkflow  Grouping = "workflow"
	ByVersion   Grouping = "version"
	ByErrorCode Grouping = "error_code"
)

// Check refuses an unknown grouping.
func (g Grouping) Check() error {
	if all := []Grouping{ByStatus, ByWorkflow, ByVersion, ByErrorCode}; g != "" && !slices.Contains(all, g) {
		return ErrInvalid.Withf("runs can be grouped by one of %v, and not by %q", all, g)
	}
	return nil
}

// Of returns the group of a run that has an error code, which may be empty.
func (g Grouping) Of(run *Summary, code string) string {
	switch g {
	case ByStatus:
		return string(run.Status)
	case ByWorkflow:
		return run.Workflow
	case ByVersion:
		return run.Version
	case ByErrorCode:
		return code
	}
	return ""
}

// Counts is how many runs a filter selects.
type Counts struct {
	Total int `json:"total"`
	// Groups has the largest first.
	Groups []Group `json:"groups"`
}

// Group counts the runs that share a value. That is empty for those with no version, or with no error.
type Group struct {
	Value string `json:"value"`
	Runs  int    `json:"runs"`
}

// Counts puts the numbers of runs that have each value in order.
func (g Grouping) Counts(runs map[string]int) Counts {
	counts := Counts{Groups: []Group{}}
	for value, n := range runs {
		if counts.Total += n; g != "" && n > 0 {
			counts.Groups = append(counts.Groups, Group{value, n})
		}
	}
	slices.SortFunc(counts.Groups, func(a, b Group) int { return cmp.Or(cmp.Compare(b.Runs, a.Runs), cmp.Compare(a.Value, b.Value)) })
	return counts
}
