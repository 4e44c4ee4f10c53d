package settings

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/names"
	"github.com/datalayer/datalayer-durable/internal/seconds"
)

const (
	keepVariable = "DATALAYER_DURABLE_KEEP_RUNS"
	// leastKeep leaves callers the time to read a result, and a terminated run the time to be cleaned up.
	leastKeep = time.Hour
)

// KeepRuns is a list such as "30d, failed=90d, NotebookWorkflow=7d, ApprovalWorkflow:completed=forever".
type KeepRuns string

// Apply sets the retention of an engine that has some workflows.
func (k KeepRuns) Apply(config *durable.Config, workflows []string) error {
	for entry := range strings.SplitSeq(string(k), ",") {
		if normalise(entry) == "" {
			continue
		}
		rule, err := parseRule(entry, workflows)
		switch {
		case err != nil:
			return fmt.Errorf("%s has %q: %w", keepVariable, strings.TrimSpace(entry), err)
		case slices.ContainsFunc(config.RetentionRules, func(other durable.RetentionRule) bool {
			return other.Workflow == rule.Workflow && other.Status == rule.Status
		}):
			return fmt.Errorf("%s has %q, and another time for the same runs: keep one", keepVariable, strings.TrimSpace(entry))
		case rule.Workflow != "" || rule.Status != "":
			config.RetentionRules = append(config.RetentionRules, rule)
		case config.Retention != 0:
			return fmt.Errorf("%s gives two times for all runs: keep one", keepVariable)
		default:
			config.Retention = rule.Keep
		}
	}
	return nil
}

func parseRule(entry string, workflows []string) (rule durable.RetentionRule, err error) {
	runs, length, named := strings.Cut(entry, "=")
	if !named {
		runs, length = "", entry
	}
	for word := range strings.FieldsFuncSeq(runs, func(r rune) bool { return r == ':' || r == ' ' }) {
		status := durable.Status(strings.Replace(normalise(word), "canceled", "cancelled", 1))
		if workflow, _ := names.Match(word, workflows); workflow != "" && rule.Workflow == "" {
			rule.Workflow = workflow
		} else if status.Ended() && rule.Status == "" {
			rule.Status = status
		} else {
			return rule, fmt.Errorf("before the =, write completed, failed or cancelled, or one of %s, or one of each with a colon between",
				strings.Join(slices.Sorted(slices.Values(workflows)), ", "))
		}
	}
	length = normalise(length)
	if days, notDays := strconv.ParseUint(strings.TrimSpace(strings.TrimSuffix(length, "d")), 10, 16); notDays == nil && strings.HasSuffix(length, "d") {
		rule.Keep = time.Duration(days) * 24 * time.Hour
	} else if length == "forever" {
		rule.Keep = durable.Forever
	} else {
		rule.Keep, err = seconds.Parse(length)
	}
	if err != nil || rule.Keep < leastKeep {
		return rule, fmt.Errorf("write a time of at least an hour, such as 12h or 30d, or forever")
	}
	return rule, nil
}
