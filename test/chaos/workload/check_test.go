package workload

import (
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/test/chaos/effects"
)

// story builds evidence by hand. Each effect comes a second after the one before.
type story struct {
	Evidence
	now time.Time
}

func (s *story) log(kind effects.Kind, path, value string) {
	s.now = s.now.Add(time.Second)
	s.Effects = append(s.Effects, effects.Effect{At: s.now, Kind: kind, Path: path, Value: value, Key: "key of " + path})
}

func (s *story) step(path, value string) {
	s.log(effects.Began, path, value)
	s.log(effects.Ended, path, value)
	s.log(effects.Saw, path, value)
}

// before adds an effect ahead of all others.
func (s *story) before(kind effects.Kind, path, value, key string) {
	s.Effects = slices.Insert(s.Effects, 0, effects.Effect{At: s.Effects[0].At, Kind: kind, Path: path, Value: value, Key: key})
}

func (s *story) forget(path string) {
	s.Effects = slices.DeleteFunc(s.Effects, func(e effects.Effect) bool { return e.Path == path })
}

func (s *story) run(plan Plan, ending Ending) *Account {
	a := &Account{Plan: plan, StartSent: s.now, EndedAt: s.now.Add(time.Minute), Ending: &ending, Stored: &ending}
	s.Accounts = append(s.Accounts, a)
	return a
}

// resee changes what the first run's code saw of an operation, and its result to match.
func (s *story) resee(path, value string) {
	s.forget(path)
	s.log(effects.Saw, path, value)
	s.Accounts[0].Ending.Values[path] = value
}

// overlap adds a limited run for each key, all in their step at once.
func (s *story) overlap(keys ...string) {
	for _, kind := range []effects.Kind{effects.Began, effects.Ended, effects.Saw} {
		for i, key := range keys {
			uid := "limited" + string(rune('a'+i))
			if kind == effects.Began {
				s.run(Plan{UID: uid, Key: key, Ops: []Op{{Do: Step, Name: "work"}}}, Ending{Values: Values{uid + "/work": uid}})
				s.Beginnings[uid] = []time.Time{s.now}
			}
			s.log(kind, uid+"/work", uid)
		}
	}
}

// admit adds admissions to the limited queue, evenly spread from the first to the last.
func (s *story) admit(runs int, over time.Duration) {
	for i := range runs {
		uid := "admitted" + strconv.Itoa(i)
		s.run(Plan{UID: uid, Key: uid, Timeout: time.Second, Ops: []Op{{Do: Block}}}, Ending{Code: "DEADLINE_EXCEEDED"})
		s.Beginnings[uid] = []time.Time{s.now.Add(over * time.Duration(i) / time.Duration(runs-1))}
	}
}

// quarantine has the first run quarantined after more claims, a minute apart. The first comes some time after its last call began.
func (s *story) quarantine(claims int, after time.Duration) {
	began := s.Effects[slices.IndexFunc(s.Effects, func(e effects.Effect) bool { return e.Path == "r/last" })].At
	for i := range claims {
		s.Claims["r"] = append(s.Claims["r"], began.Add(after+time.Duration(i)*time.Minute))
	}
	s.now = s.now.Add(time.Hour)
	s.log(effects.Stalled, "r", "QUARANTINED")
}

// stall has a build stall on the first run, one of whose steps has an edit.
func (s *story) stall(build Build, code string, edit Edit) {
	s.Accounts[0].Ops[0].Edit = edit
	if edit == Added {
		delete(s.Accounts[0].Ending.Values, "r/step")
	}
	s.Effects = append(s.Effects, effects.Effect{Kind: effects.Stalled, Path: "r", Value: code, Key: string(build)})
}

// assertBreaks requires violations of one rule and no other, or none if it is empty.
func (s *story) assertBreaks(t *testing.T, want Rule) {
	t.Helper()
	violations := Check(s.Evidence).Violations
	assert.Equal(t, want == "", len(violations) == 0, "%v", violations)
	for _, v := range violations {
		assert.Equal(t, want, v.Rule, v.Detail)
	}
}

// soundStory has a completed run, a cancelled one and one that passed its deadline.
func soundStory() *story {
	s := &story{now: time.Unix(1000, 0), Evidence: Evidence{Ledger: map[string][]string{"r/tx": {"w#3"}}, Claims: map[string][]time.Time{}, Beginnings: map[string][]time.Time{}}}
	s.run(Plan{UID: "r", Ops: []Op{
		{Do: Step, Name: "step"}, {Do: Child, Name: "child", Ops: []Op{{Do: Once, Name: "once"}}}, {Do: Tx, Name: "tx"},
		{Do: Sleep, Name: "sleep", Takes: time.Second}, {Do: Receive, Name: "first"}, {Do: Receive, Name: "second"},
		{Do: Drained, Name: "drained"}, {Do: Emit, Name: "emit"}, {Do: Step, Name: "last"},
	}}, Ending{Values: Values{
		"r/step": "w#1", "r/child/once": "w#2", "r/tx": "w#3", "r/sleep": "sleep", "r/first": "note-1", "r/second": "note-2",
		"r/drained": "TIMEOUT", "r/emit": "emit", "r/last": "w#4",
	}}).Stream = []string{"emit"}
	s.step("r/step", "w#1")
	s.step("r/child/once", "w#2")
	s.step("r/tx", "w#3")
	s.log(effects.Reached, "r/sleep", "")
	s.log(effects.Woke, "r/sleep", "")
	for _, path := range []string{"r/sleep", "r/first", "r/second", "r/drained", "r/emit"} {
		s.log(effects.Saw, path, s.Accounts[0].Ending.Values[path])
	}
	s.step("r/last", "w#4")

	blocks := []Op{{Do: Step, Name: "step"}, {Do: Block, Name: "block"}}
	s.run(Plan{UID: "c", Ops: blocks, Cancel: true}, Ending{Code: "CANCELLED"}).CancelAccepted = true
	s.step("c/step", "w#5")
	s.step("c/cleanup", "w#6")
	s.run(Plan{UID: "d", Ops: blocks, Timeout: time.Second}, Ending{Code: "DEADLINE_EXCEEDED"})
	return s
}

func TestTheCheckerFindsEachViolationAndNothingElse(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change func(s *story)
		want   Rule
	}{
		"nothing wrong":                 {func(*story) {}, ""},
		"a replay":                      {func(s *story) { s.log(effects.Saw, "r/step", "w#1") }, ""},
		"an unrecorded step repeated":   {func(s *story) { s.before(effects.Began, "r/step", "x#1", "key of r/step") }, ""},
		"an at-most-once step in doubt": {func(s *story) { s.resee("r/child/once", "MAY_HAVE_RUN") }, ""},
		"a full queue":                  {func(s *story) { s.overlap("a", "a", "b", "b") }, ""},
		"the whole rate at once":        {func(s *story) { s.admit(Limits.Rate, 0) }, ""},
		"a steady rate":                 {func(s *story) { s.admit(2*Limits.Rate+1, 2*Limits.Period) }, ""},
		"an attempt after a timeout": {func(s *story) {
			s.before(effects.TimedOut, "r/tx", "x#1", "")
			s.log(effects.Attempt, "r/tx", "2")
		}, ""},
		"a thawed worker's call": {func(s *story) {
			s.log(effects.Recovered, "r", "")
			s.log(effects.Began, "r/step", "x#1")
		}, ""},
		"a quarantine after five workers":                              {func(s *story) { s.quarantine(4, time.Minute) }, ""},
		"a quarantine despite a record that its worker never heard of": {func(s *story) { s.quarantine(4, time.Second) }, ""},
		"a quarantine despite one branch's record": {func(s *story) {
			last := &s.Accounts[0].Ops[8]
			*last = Op{Do: Parallel, Ops: []Op{*last}}
			s.quarantine(4, -time.Second)
		}, ""},
		"a panic of a panicking build": {func(s *story) { s.stall(Panicking, "PANIC", Panics) }, ""},
		"a stall for a rename":         {func(s *story) { s.stall(Unsafe, "JOURNAL_MISMATCH", Renamed) }, ""},
		"an added step rolled back":    {func(s *story) { s.stall(Plain, "JOURNAL_MISMATCH", Added) }, ""},

		"a stall for a safe edit":         {func(s *story) { s.stall(Safe, "JOURNAL_MISMATCH", Added) }, StalledInVain},
		"a stall after the rollback":      {func(s *story) { s.stall(Plain, "JOURNAL_MISMATCH", Renamed) }, StalledInVain},
		"a stall of an unedited run":      {func(s *story) { s.stall(Unsafe, "JOURNAL_MISMATCH", "") }, StalledInVain},
		"a quarantine after four workers": {func(s *story) { s.quarantine(3, time.Minute) }, StalledInVain},
		"a quarantine despite progress":   {func(s *story) { s.quarantine(4, -time.Second) }, StalledInVain},
		"a stall with no step added": {func(s *story) {
			s.stall(Plain, "JOURNAL_MISMATCH", Added)
			s.forget("r/step")
		}, StalledInVain},
		"a stall on an added step that was begun and never called": {func(s *story) {
			s.stall(Plain, "JOURNAL_MISMATCH", Added)
			s.forget("r/step")
			s.Accounts[0].Ops[0].Do = Once
			s.log(effects.Recovered, "r", "")
		}, ""},
		"a panic after a sleep that was rolled back in": {func(s *story) {
			s.stall(Panicking, "JOURNAL_MISMATCH", Panics)
			s.Accounts[0].Ops[3].Edit = Removed
			delete(s.Accounts[0].Ending.Values, "r/sleep")
		}, ""},
		"a thawed worker's write": {func(s *story) {
			s.log(effects.Recovered, "r", "")
			s.step("r/step", "x#1")
		}, TwoOutcomes},
		"a call after the record":       {func(s *story) { s.log(effects.Began, "r/step", "x#1") }, RanAgain},
		"a repeat under another key":    {func(s *story) { s.before(effects.Began, "r/step", "x#1", "other") }, KeyChanged},
		"an at-most-once step repeated": {func(s *story) { s.before(effects.Began, "r/child/once", "x#1", "key of r/child/once") }, OnceTwice},
		"a run with no ending":          {func(s *story) { s.Accounts[0].Ending = nil }, CallFailed},
		"a child left open":             {func(s *story) { s.Open = []string{"c/child"} }, Lost},
		"an ending that vanished":       {func(s *story) { s.Accounts[0].Stored = nil }, EndingChanged},
		"a result that changed": {func(s *story) {
			s.Accounts[0].Stored = &Ending{Values: maps.Clone(s.Accounts[0].Ending.Values)}
			s.Accounts[0].Stored.Values["r/step"] = "x#1"
		}, EndingChanged},
		"an outage recorded as a failure": {func(s *story) { s.Accounts[0].Ending.Code = "ERROR" }, WrongEnding},
		"an accepted cancel ignored":      {func(s *story) { s.Accounts[0].CancelAccepted = true }, WrongEnding},
		"a refused cancel obeyed":         {func(s *story) { s.Accounts[1].CancelAccepted, s.Accounts[1].CancelRefused = false, true }, WrongEnding},
		"a result that nobody saw":        {func(s *story) { s.Accounts[0].Ending.Values["r/step"] = "x#1" }, WrongResult},
		"a result that no call returned":  {func(s *story) { s.resee("r/step", "x#1") }, WrongResult},
		"a value too many":                {func(s *story) { s.Accounts[0].Ending.Values["other/step"] = "x#1" }, WrongResult},
		"a transaction doubled":           {func(s *story) { s.Ledger["r/tx"] = []string{"x#1", "w#3"} }, NotExactlyOne},
		"a transaction lost":              {func(s *story) { clear(s.Ledger) }, NotExactlyOne},
		"a signal consumed twice":         {func(s *story) { s.resee("r/second", "note-1") }, WrongSignal},
		"the last signal stored twice":    {func(s *story) { s.resee("r/drained", "note-2") }, WrongSignal},
		"a stream item doubled":           {func(s *story) { s.Accounts[0].Stream = []string{"emit", "emit"} }, WrongStream},
		"a clean-up skipped":              {func(s *story) { s.forget("c/cleanup") }, NoCleanup},
		"a short sleep":                   {func(s *story) { s.Accounts[0].Ops[3].Takes = time.Hour }, TooEarly},
		"a delay ignored":                 {func(s *story) { s.Accounts[0].Delay = time.Hour }, TooEarly},
		"a pause ignored":                 {func(s *story) { s.Accounts[0].ResumeSent = s.now }, TooEarly},
		"an early deadline":               {func(s *story) { s.Accounts[2].Timeout = time.Hour }, TooEarly},
		"too many at once":                {func(s *story) { s.overlap("a", "b", "c", "d", "e") }, OverLimit},
		"an outage that cost an attempt":  {func(s *story) { s.log(effects.Attempt, "r/tx", "2") }, SpentInVain},
		"too many in a period":            {func(s *story) { s.admit(Limits.Rate+1, Limits.Period-time.Microsecond) }, OverRate},
		"a retry beyond the rate": {func(s *story) {
			s.admit(Limits.Rate, 0)
			s.Beginnings["admitted0"] = append(s.Beginnings["admitted0"], s.now)
		}, OverRate},
		"a run that skipped admission": {func(s *story) {
			s.overlap("a")
			clear(s.Beginnings)
		}, OverRate},
		"a run that began ahead of its turn": {func(s *story) {
			s.overlap("a")
			s.Beginnings["limiteda"][0] = s.now
		}, OverRate},
		"too many of one key": {func(s *story) { s.overlap("a", "a", "a") }, OverLimit},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := soundStory()
			c.change(s)
			s.assertBreaks(t, c.want)
		})
	}
}

func TestASeedDecidesThePlans(t *testing.T) {
	t.Parallel()
	plans := func(seed uint64) (all []Plan) {
		for n := range 50 {
			all = append(all, Mixed(seed, n))
		}
		return all
	}
	assert.Equal(t, plans(1), plans(1))
	assert.NotEqual(t, plans(1), plans(2))
}
