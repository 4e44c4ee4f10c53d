package features

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
)

// The violations, besides those that the first workload has too.
const (
	notAppliedOnce  workload.Rule = "update not applied exactly once"
	wrongAnswer     workload.Rule = "wrong answer to an update"
	batchTooLarge   workload.Rule = "batch over its size"
	tooManyInside   workload.Rule = "too many holders of a lock, a turn or a uid"
	wrongVisits     workload.Rule = "run let in out of turn, twice or never"
	wrongOutcome    workload.Rule = "wrong outcome of an operation"
	wrongLabels     workload.Rule = "wrong labels"
	valueLost       workload.Rule = "carried value lost"
	traceLost       workload.Rule = "step in the wrong trace"
	wrongLastResult workload.Rule = "wrong last result"
	tickInPause     workload.Rule = "tick of a paused schedule"
)

// done is the result of a run that has nothing else to tell.
const done = "done"

var cancelled = durable.ErrCancelled.Code

// Check reads what the scenes' runs did, and compares it with what their callers were told. The runs must have ended.
func Check(ctx context.Context, pool *pgxpool.Pool, scenes []Scene) ([]workload.Violation, error) {
	stored, err := readFacts(ctx, pool)
	if err != nil {
		return nil, err
	}
	return check(scenes, stored), nil
}

func check(scenes []Scene, stored map[string][]fact) (violations []workload.Violation) {
	for _, f := range stored[""] {
		violations = append(violations, workload.Violation{Rule: valueLost, Detail: fmt.Sprintf("a step had no scene for %v", f)})
	}
	for _, f := range stored[outOfTrace] {
		violations = append(violations, workload.Violation{Rule: traceLost, Detail: fmt.Sprintf("the step that noted %v", f)})
	}
	for _, scene := range scenes {
		c := checker{scene: scene.name, facts: slices.Concat(stored[scene.name], scene.facts)}
		if scene.trouble != nil {
			c.violate(workload.CallFailed, "%v", scene.trouble)
		} else {
			scene.check(&c)
		}
		violations = append(violations, c.violations...)
	}
	return violations
}

// checker checks one scene.
type checker struct {
	scene string
	// facts holds those of the runs in order, and then those of the caller.
	facts      []fact
	violations []workload.Violation
}

func (c *checker) violate(rule workload.Rule, format string, args ...any) {
	c.violations = append(c.violations, workload.Violation{Rule: rule, Detail: c.scene + ": " + fmt.Sprintf(format, args...)})
}

func (c *checker) all(k kind) []fact {
	return slices.DeleteFunc(slices.Clone(c.facts), func(f fact) bool { return f.Kind != k })
}

func (c *checker) values(k kind) (values []string) {
	for _, f := range c.all(k) {
		values = append(values, f.Value)
	}
	return values
}

func (c *checker) roles(k kind) (roles []string) {
	for _, f := range c.all(k) {
		roles = append(roles, f.Role)
	}
	return roles
}

// when returns the time of the first fact of a kind.
func (c *checker) when(k kind) time.Time {
	if all := c.all(k); len(all) > 0 {
		return all[0].At
	}
	return time.Time{}
}

func (c *checker) expect(rule workload.Rule, got []string, want ...string) {
	if !slices.Equal(got, want) {
		c.violate(rule, "got %q, and not %q", got, want)
	}
}

// expectEnding requires the runs to have ended in that way.
func (c *checker) expectEnding(want string, roles ...string) {
	for _, role := range roles {
		if !slices.ContainsFunc(c.all(ended), func(f fact) bool { return f.Role == role && f.Value == want }) {
			c.violate(workload.WrongEnding, "%s did not end with %q: %v", role, want, c.all(ended))
		}
	}
}

// expectInside requires that no more runs than size were ever between entering and leaving, and that all left.
func (c *checker) expectInside(size int) {
	inside := 0
	for _, f := range c.facts {
		switch f.Kind {
		case entered:
			if inside++; inside > size {
				c.violate(tooManyInside, "%s made %d of %d at %s", f.Role, inside, size, f.At.Format(time.StampMicro))
			}
		case left:
			inside--
		}
	}
	if inside != 0 {
		c.violate(workload.NoCleanup, "%v entered, and %v left", c.roles(entered), c.roles(left))
	}
}

func sorted(values []string) []string { return slices.Sorted(slices.Values(values)) }

func without(values []string, unwanted string) []string {
	return slices.DeleteFunc(slices.Clone(values), func(value string) bool { return value == unwanted })
}
