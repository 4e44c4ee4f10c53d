package features

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/test/chaos/workload"
)

// sound holds, for each scenario, the facts of a scene in which all went well. See [parse].
var sound = map[string]string{
	"entity": `applied entity 1; applied entity -16; applied entity 2; applied entity 0;
		answered 1 1; answered -16 UNWANTED; answered 2 3; answered 0 3; answered 1 1; ended entity 3`,
	"dialogue": `answered a a; sent - 1; answered b a 1 b; answered c a 1 b c; answered b a 1 b; ended talker a 1 b c`,
	"inbox": `entered inbox; batched inbox a0 b0 a1; left inbox; entered inbox; polled inbox; left inbox; entered inbox; debounced inbox b1 a2; left inbox;
		created inbox; sent a a0; sent a a1; sent a a2; sent b b0; sent b b1`,
	"locks": `entered terminated; entered a; left a; entered b; left b; entered c; left c; left terminated; entered last; left last;
		sized - 2; ended a done; ended b done; ended c done; ended last done; ended cancelled CANCELLED; ended terminated TERMINATED`,
	"turns": `entered a; left a; entered b; left b; entered c; left c; entered replaced; left replaced; entered last; left last;
		ended a done; ended b done; ended c done; ended last done; ended replaced CANCELLED; ended skipped SKIPPED`,
	"throttle": `began; entered b; entered a; 1s; entered c; entered d; 1s; entered e;
		ended a done; ended b done; ended c done; ended d done; ended e done`,
	"rate-limit":   `entered b; entered a; ended a done; ended b done; ended c SKIPPED; ended d SKIPPED; ended e SKIPPED`,
	"tally":        `ended tally /one/two/three`,
	"transactions": `entered dismissed; left dismissed; ended cancelled CANCELLED; ended dismissed done`,
	"family": `outcome parent done; outcome parent CANCELLED; outcome parent CANCELLED; ended parent done; ended awaited done;
		ended dropped CANCELLED; ended cancelled CANCELLED; ended terminated TERMINATED; ended survivor done`,
	"messenger": `received listener one from ann to bob; received listener two from ann to bob; received listener three from ann to bob;
		outcome messenger UNWANTED; ended messenger done; ended listener done; ended cancelled CANCELLED;
		labelled messenger map[kept:yes sent:/one/two/three]`,
	"sql": `ordered writer; written writer X; written writer Y; ended writer X Y; found withdrawn NOT_FOUND`,
	"timeouts": `began; 500ms; outcome steps done; 480ms; outcome steps TIMEOUT; 501ms; outcome steps TIMEOUT; outcome steps done;
		ended steps done`,
	"schedule": `entered tick@2030-01-01T00:00:00Z; left; paused; entered triggered; left;
		entered tick@2001-09-09T01:46:40Z; left; entered tick@2001-09-09T01:46:41Z; left; entered tick@2001-09-09T01:46:42Z; left;
		2s; resuming; entered tick@2030-01-01T00:00:03Z; left;
		followed tick@2030-01-01T00:00:00Z; followed triggered tick@2030-01-01T00:00:00Z; followed tick@2001-09-09T01:46:40Z;
		followed tick@2030-01-01T00:00:03Z triggered`,
}

// parse reads entries with semicolons between them. Each is a kind, a role and a value, or else the time that passes.
func parse(text string) (facts []fact) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for entry := range strings.SplitSeq(text, ";") {
		k, rest, _ := strings.Cut(strings.TrimSpace(entry), " ")
		if passes, err := time.ParseDuration(k); err == nil {
			now = now.Add(passes)
			continue
		}
		role, value, _ := strings.Cut(rest, " ")
		facts = append(facts, fact{kind(k), role, value, now})
	}
	return facts
}

func rulesOf(violations []workload.Violation) (rules []workload.Rule) {
	for _, v := range violations {
		rules = append(rules, v.Rule)
	}
	return rules
}

func checkText(name, text string) []workload.Violation {
	i := slices.IndexFunc(scenarios[:], func(s scenario) bool { return s.name == name })
	return check([]Scene{{name: name, check: scenarios[i].check}}, map[string][]fact{name: parse(text)})
}

func TestSoundScenesPass(t *testing.T) {
	for _, s := range scenarios {
		assert.Empty(t, checkText(s.name, sound[s.name]))
	}
}

func TestEachViolationIsFound(t *testing.T) {
	for _, test := range []struct {
		scenario, fault, old, new string
		rule                      workload.Rule
	}{
		{"entity", "applied twice", "applied entity 0", "applied entity 0; applied entity 0", notAppliedOnce},
		{"entity", "answered but not applied", "applied entity -16;", "", notAppliedOnce},
		{"entity", "a repeat gets another answer", "answered 0 3; answered 1 1", "answered 0 3; answered 1 4", wrongAnswer},
		{"entity", "a refusal is lost", "-16 UNWANTED", "-16 1", wrongAnswer},
		{"entity", "wrong sum", "ended entity 3", "ended entity 2", workload.WrongEnding},
		{"dialogue", "heard twice", "talker a 1 b c", "talker a 1 b b c", workload.WrongEnding},
		{"dialogue", "a signal is overtaken", "answered b a 1 b", "answered b a b", wrongAnswer},
		{"dialogue", "a repeat gets another answer", "b a 1 b; ended", "b a 1 b c b; ended", wrongAnswer},
		{"inbox", "lost", "b1 a2", "b1", workload.WrongSignal},
		{"inbox", "handled by two runs", "polled inbox", "polled inbox a1", workload.WrongSignal},
		{"inbox", "out of order", "a0 b0 a1", "a1 b0 a0", workload.WrongSignal},
		{"inbox", "a start makes no run", "polled inbox;", "", workload.Lost},
		{"inbox", "large batch", "a0 b0 a1", "a0 b0 a1 b1", batchTooLarge},
		{"inbox", "two open runs", "left inbox; entered inbox", "entered inbox; left inbox", tooManyInside},
		{"locks", "three holders", "left a; entered b", "entered b; left a", tooManyInside},
		{"locks", "two holders of one place", "sized - 2", "sized - 1", tooManyInside},
		{"locks", "a cancelled holder doesn't clean up", "left last", "left last; entered cancelled", workload.NoCleanup},
		{"locks", "never held", "entered b; left b;", "", wrongVisits},
		{"locks", "a cancel is lost", "cancelled CANCELLED", "cancelled done", workload.WrongEnding},
		{"turns", "overlap", "left replaced; entered last", "entered last; left replaced", tooManyInside},
		{"turns", "out of order", "entered a; left a; entered b; left b", "entered b; left b; entered a; left a", wrongVisits},
		{"turns", "a skipped run begins", "left c", "left c; entered skipped; left skipped", wrongVisits},
		{"turns", "not skipped", "SKIPPED", "done", workload.WrongEnding},
		{"throttle", "over the rate", "1s; entered c", "entered c; 1s", workload.TooEarly},
		{"throttle", "never let in", "entered e", "", wrongVisits},
		{"rate-limit", "over the limit", "entered a", "entered a; entered c", wrongVisits},
		{"rate-limit", "skipped with room", "b done", "b SKIPPED", workload.WrongEnding},
		{"tally", "a result is lost", "/one/two", "/two", wrongLastResult},
		{"transactions", "a cancel outlasts its rollback", "dismissed done", "dismissed CANCELLED", workload.WrongEnding},
		{"transactions", "a signal outlasts its rollback", "cancelled CANCELLED", "cancelled done", workload.WrongEnding},
		{"schedule", "an old last result", "03Z triggered", "03Z tick@2030-01-01T00:00:00Z", wrongLastResult},
		{"schedule", "a backfill has a last result", "followed tick@2001-09-09T01:46:40Z", "followed tick@2001-09-09T01:46:40Z triggered", wrongLastResult},
		{"family", "a future is not cancelled", "parent CANCELLED", "parent done", wrongOutcome},
		{"family", "wrong policy", "survivor done", "survivor CANCELLED", workload.WrongEnding},
		{"messenger", "sent twice", "listener two", "listener one from ann to bob; received listener two", workload.WrongSignal},
		{"messenger", "the sender's value replaces the run's", "to bob", "to ann", workload.WrongSignal},
		{"messenger", "a label is not removed", "map[", "map[fresh:yes ", wrongLabels},
		{"messenger", "the interceptor is passed by", "UNWANTED", "done", wrongOutcome},
		{"messenger", "another run is not cancelled", "cancelled CANCELLED", "cancelled done", workload.WrongEnding},
		{"sql", "a step commits twice", "written writer Y", "written writer Z; written writer Y", workload.NotExactlyOne},
		{"sql", "a run without its row", "ordered writer;", "", workload.NotExactlyOne},
		{"sql", "a start survives a rollback", "NOT_FOUND", "a run", workload.NotExactlyOne},
		{"timeouts", "the delay is ignored", "500ms", "20ms", workload.TooEarly},
		{"timeouts", "given up early", "501ms", "499ms", workload.TooEarly},
		{"timeouts", "wrong error", "TIMEOUT", "FAILED", wrongOutcome},
		{"schedule", "a tick in the pause", "00:00:03Z", "00:00:02Z", tickInPause},
		{"schedule", "a tick runs twice", "00:00:03Z", "00:00:00Z", wrongVisits},
		{"schedule", "a gap in the backfill", "entered tick@2001-09-09T01:46:41Z; left;", "", wrongVisits},
		{"schedule", "a trigger is lost", "entered triggered; left;", "", wrongVisits},
		{"schedule", "overlap", "left; paused; entered triggered", "paused; entered triggered; left", tooManyInside},
	} {
		t.Run(test.scenario+"/"+test.fault, func(t *testing.T) {
			require.Contains(t, sound[test.scenario], test.old)
			violations := checkText(test.scenario, strings.Replace(sound[test.scenario], test.old, test.new, 1))
			assert.Contains(t, rulesOf(violations), test.rule)
		})
	}
}

func TestAnUnfinishedSceneIsStuck(t *testing.T) {
	assert.Equal(t, []workload.Rule{workload.CallFailed}, rulesOf(check([]Scene{{trouble: errNotYet}}, nil)))
}

func TestAFactWithNoSceneIsALostValue(t *testing.T) {
	assert.Equal(t, []workload.Rule{valueLost}, rulesOf(check(nil, map[string][]fact{"": parse("entered a")})))
}

func TestAFactFromAnotherTraceIsFound(t *testing.T) {
	assert.Equal(t, []workload.Rule{traceLost}, rulesOf(check(nil, map[string][]fact{outOfTrace: parse("entered a")})))
}
