package workload

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/chaos/effects"
)

// Rule names a kind of violation.
type Rule string

// The violations.
const (
	Lost           Rule = "lost or stuck"
	CallFailed     Rule = "call refused or never answered"
	WrongEnding    Rule = "wrong ending"
	EndingChanged  Rule = "ending changed"
	WrongResult    Rule = "wrong result"
	TwoOutcomes    Rule = "two outcomes of one operation"
	RanAgain       Rule = "recorded step ran again"
	OnceTwice      Rule = "at-most-once step ran twice"
	KeyChanged     Rule = "idempotency key changed"
	NotExactlyOne  Rule = "transaction not committed exactly once"
	WrongSignal    Rule = "signal not consumed once, in order"
	WrongStream    Rule = "wrong stream"
	NoCleanup      Rule = "no clean-up"
	TooEarly       Rule = "too early"
	OverLimit      Rule = "queue over its limit"
	OverRate       Rule = "queue over its rate"
	SpentInVain    Rule = "attempt spent on an outage"
	FailureKept    Rule = "retry left a failure in place"
	RetriedUnasked Rule = "failure done again with no retry"
	ForkRedid      Rule = "fork repeated work from before its cut"
	KeyShared      Rule = "fork has its original's idempotency key"
	StalledInVain  Rule = "stall that no changed build explains"
)

// Violation is one broken guarantee.
type Violation struct {
	Rule   Rule
	Detail string
}

// Report is the checker's verdict, with counts that show how much the faults reached.
type Report struct {
	Violations []Violation
	// Endings counts the runs by error code, the completed ones under "".
	Endings map[string]int

	StartsByWorkers, Children, Signals, Retries, Forks int
	// Sleeps counts those that were timed.
	Sleeps int
	// Calls counts the calls of step functions, and Repeats those that a lost worker made necessary.
	Calls, Repeats int
	// Stale counts the calls that a worker began, unaware that another had taken the run and recorded the step.
	Stale                               int
	Recoveries, Quarantines, MayHaveRun int
	// PeakLimited is the most runs seen executing at once on LimitedQueue, and PeakRate the most that began in one period.
	PeakLimited, PeakRate int
	// Stalled counts the runs that each build stalled on, and WentOn those that its rehearsal let go on.
	Stalled, WentOn map[Build]int
	// Accepted counts the runs whose caller accepted a stall.
	Accepted int
}

// trail is the log's record of one operation.
type trail struct {
	began []*effects.Effect
	ended []string
	// outcomes are the distinct values that workflow code saw.
	outcomes []string
	// failures are the distinct ones that ended the run, which don't count as outcomes.
	failures          []string
	reachedAt, wokeAt time.Time
	// late counts the calls that began after an outcome was seen.
	late int
	// timeouts counts the calls whose statement timed out, and attempt is the highest that a call was told of.
	timeouts, attempt int
}

type checker struct {
	Evidence
	Report
	trails     map[string]*trail
	recoveries map[string]int
}

// Check compares what callers were told with what workflow code did.
func Check(evidence Evidence) Report {
	report := Report{Endings: map[string]int{}, Stalled: map[Build]int{}, WentOn: evidence.Verdicts}
	c := checker{Evidence: evidence, Report: report, trails: map[string]*trail{}, recoveries: map[string]int{}}
	c.index()
	for _, run := range c.Open {
		c.violate(Lost, "%s", run)
	}
	for _, at := range slices.Sorted(maps.Keys(c.trails)) {
		c.checkTrail(at, c.trails[at])
	}
	for _, a := range c.Accounts {
		walk(a.UID, a.Ops, c.checkOperation)
		if c.checkAccount(a); a.Fork != nil {
			c.checkFork(a, a.Fork)
		}
	}
	c.checkConcurrency()
	c.checkRate()
	c.checkStalls()
	c.checkQuarantines()
	return c.Report
}

func (c *checker) violate(rule Rule, format string, args ...any) {
	c.Violations = append(c.Violations, Violation{rule, fmt.Sprintf(format, args...)})
}

func (c *checker) trail(at string) *trail {
	if c.trails[at] == nil {
		c.trails[at] = &trail{}
	}
	return c.trails[at]
}

func (c *checker) index() {
	for i := range c.Effects {
		e := &c.Effects[i]
		switch t := c.trail(e.Path); e.Kind {
		case effects.Recovered:
			c.recoveries[e.Path]++
			c.Recoveries++
		case effects.Began:
			c.Calls++
			if t.began = append(t.began, e); len(t.outcomes) > 0 {
				t.late++
			}
		case effects.Ended:
			t.ended = append(t.ended, e.Value)
		case effects.TimedOut:
			t.timeouts++
		case effects.Attempt:
			attempt, _ := strconv.Atoi(e.Value)
			t.attempt = max(t.attempt, attempt)
		case effects.Reached:
			if t.reachedAt.IsZero() {
				t.reachedAt = e.At
			}
		case effects.Woke:
			if t.wokeAt.IsZero() {
				t.wokeAt = e.At
			}
		case effects.SawFailure:
			if !slices.Contains(t.failures, e.Value) {
				t.failures = append(t.failures, e.Value)
			}
		case effects.Saw:
			if !slices.Contains(t.outcomes, e.Value) {
				t.outcomes = append(t.outcomes, e.Value)
			}
		}
	}
}

// checkTrail holds for every operation.
func (c *checker) checkTrail(at string, t *trail) {
	if len(t.outcomes) > 1 {
		c.violate(TwoOutcomes, "%s: workflow code saw %v", at, t.outcomes)
	}
	// A worker frozen just before a call makes it on thawing. So each time a run is taken from a worker
	// excuses one late call, whose result nobody may see.
	if taken := c.recoveries[path.Dir(at)]; t.late > taken {
		c.violate(RanAgain, "%s: %d calls began after its outcome was seen, and its run was recovered %d times", at, t.late, taken)
	} else {
		c.Stale += t.late
	}
	if slices.ContainsFunc(t.began, func(e *effects.Effect) bool { return e.Key != t.began[0].Key }) {
		c.violate(KeyChanged, "%s", at)
	}
}

// checkOperation holds however the run ended.
func (c *checker) checkOperation(at string, op Op) {
	t := c.trail(at)
	needed := 1 + len(t.failures)
	switch op.Do {
	case Child:
		c.Children++
	case Flaky:
		needed = 2
	case Once:
		if len(t.began) > 1 {
			c.violate(OnceTwice, "%s: called as %s and as %s", at, t.began[0].Value, t.began[1].Value)
		}
		if slices.Contains(t.outcomes, durable.ErrMayHaveRun.Code) {
			c.MayHaveRun++
		}
	case Tx:
		if t.attempt > t.timeouts+1 {
			c.violate(SpentInVain, "%s: attempt %d followed %d timeouts", at, t.attempt, t.timeouts)
		}
		succeeded := slices.DeleteFunc(slices.Clone(t.outcomes), func(value string) bool { return !slices.Contains(t.ended, value) })
		if !slices.Equal(c.Ledger[at], succeeded) {
			c.violate(NotExactlyOne, "%s: the ledger has %v, and workflow code saw %v", at, c.Ledger[at], t.outcomes)
		}
	case Sleep:
		if t.wokeAt.IsZero() {
			break
		}
		c.Sleeps++
		if slept := t.wokeAt.Sub(t.reachedAt); slept < op.Takes {
			c.violate(TooEarly, "%s: slept %s of %s", at, slept, op.Takes)
		}
	}
	c.Repeats += max(len(t.began)-needed, 0)
}

func (c *checker) checkAccount(a *Account) {
	if a.Ending == nil {
		c.violate(CallFailed, "%s: %v", a.UID, a.Trouble)
		return
	}
	code := a.Ending.Code
	if c.Endings[code]++; a.ByWorker {
		c.StartsByWorkers++
	}
	if a.Accepted {
		c.Accepted++
	}
	if a.Stored == nil || a.Stored.Code != code || !maps.Equal(a.Stored.Values, a.Ending.Values) {
		c.violate(EndingChanged, "%s: the caller was told %v, and later %v", a.UID, a.Ending, a.Stored)
	}
	if allowed := a.allowedCodes(); !slices.Contains(allowed, code) {
		c.violate(WrongEnding, "%s: ended with %q, which is not among %q", a.UID, code, allowed)
	}
	c.checkTimes(a)
	if code == "" {
		c.checkResult(a)
		c.checkRetries(a, a.UID, a.Ops)
	} else if a.has(Block) {
		// Such a run can only end through its own clean-up, unless it never began.
		first, cleanup := c.trail(pathOf(a.UID, a.Ops[0].Name)), c.trail(pathOf(a.UID, cleanupStep))
		if len(first.outcomes) > 0 && (len(cleanup.outcomes) == 0 || !slices.Contains(cleanup.ended, cleanup.outcomes[0])) {
			c.violate(NoCleanup, "%s", a.UID)
		}
	}
}

func (a *Account) allowedCodes() []string {
	switch {
	case a.CancelAccepted:
		return []string{durable.ErrCancelled.Code}
	case a.Cancel && !a.CancelRefused:
		return []string{durable.ErrCancelled.Code, ""}
	case a.Timeout > 0:
		return []string{durable.ErrDeadline.Code}
	}
	return []string{""}
}

// checkTimes relies on the database and every process sharing one clock.
func (c *checker) checkTimes(a *Account) {
	notBefore := func(op Op, earliest time.Time, why string) {
		if t := c.trail(pathOf(a.UID, op.Name)); len(t.began) > 0 && t.began[0].At.Before(earliest) {
			c.violate(TooEarly, "%s: %s began %s before %s", a.UID, op.Name, earliest.Sub(t.began[0].At), why)
		}
	}
	notBefore(a.Ops[0], a.StartSent.Add(a.Delay), "its delay was over")
	notBefore(a.Ops[len(a.Ops)-1], a.ResumeSent, "the run was resumed")
	if lived := a.EndedAt.Sub(a.StartSent); a.Ending.Code == durable.ErrDeadline.Code && lived < a.Timeout {
		c.violate(TooEarly, "%s: its deadline of %s came after %s", a.UID, a.Timeout, lived)
	}
}

// checkResult holds for completed runs.
func (c *checker) checkResult(a *Account) {
	var received, emitted []string
	result, expected := a.Ending.Values, 0
	seen := func(at string) string {
		if expected++; !slices.Contains(c.trail(at).outcomes, result[at]) {
			c.violate(WrongResult, "%s: the result has %q, and workflow code saw %v", at, result[at], c.trail(at).outcomes)
		}
		return result[at]
	}
	walk(a.UID, a.Ops, func(at string, op Op) {
		if !op.inEveryBuild() {
			return
		}
		switch op.Do {
		case Step, Flaky, Once, Tx, Shaky, Doomed:
			value := seen(at)
			if !slices.Contains(c.trail(at).ended, value) && (op.Do != Once || value != durable.ErrMayHaveRun.Code) {
				c.violate(WrongResult, "%s: no call returned %q", at, value)
			}
		case Race:
			seen(at + winnerSuffix)
			received = append(received, seen(at))
		case Receive:
			received = append(received, seen(at))
		case Drained:
			if value := seen(at); value != durable.ErrTimeout.Code {
				received = append(received, value)
			}
		case Emit:
			emitted = append(emitted, seen(at))
		case Sleep:
			seen(at)
		}
	})
	walk(a.UID, a.Kept, func(_ string, op Op) {
		if op.hasValue() {
			expected++
		}
	})
	if len(result) != expected {
		c.violate(WrongResult, "%s: %d values for %d operations", a.UID, len(result), expected)
	}
	if c.Signals += len(received); !slices.Equal(received, a.Notes()) {
		c.violate(WrongSignal, "%s: sent %v, received %v", a.UID, a.Notes(), received)
	}
	if !slices.Equal(a.Stream, emitted) {
		c.violate(WrongStream, "%s: appended %v, read %v", a.UID, emitted, a.Stream)
	}
}
