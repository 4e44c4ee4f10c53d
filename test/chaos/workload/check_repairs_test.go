package workload

import (
	"testing"
	"time"

	"github.com/datalayer/datalayer-durable/test/chaos/effects"
)

func (s *story) fail(path, value string) {
	s.log(effects.Began, path, value)
	s.log(effects.Ended, path, value)
	s.log(effects.SawFailure, path, value)
}

// repairedStory has a run that took three retries, one of them for its child, and a run with its fork.
func repairedStory() *story {
	s := &story{now: time.Unix(1000, 0)}
	s.run(Plan{UID: "r", Ops: []Op{
		{Do: Parallel, Ops: []Op{{Do: Shaky, Name: "a"}, {Do: Shaky, Name: "b"}, {Do: Doomed, Name: "handled"}, {Do: Step, Name: "step"}}},
		{Do: Child, Name: "child", Ops: []Op{{Do: Shaky, Name: "c"}}},
	}}, Ending{Values: Values{"r/a": "a#2", "r/b": "b#3", "r/handled": "h#1", "r/step": "s#1", "r/child/c": "c#3"}}).Retries = map[string]Retries{
		"r": {Failures: 3, Accepted: 3}, "r/child": {Failures: 2, Accepted: 2},
	}
	s.step("r/handled", "h#1")
	s.step("r/step", "s#1")
	s.fail("r/a", "a#1")
	s.fail("r/b", "b#1")
	s.step("r/a", "a#2")
	s.fail("r/b", "b#2")
	s.step("r/b", "b#3")
	s.fail("r/child/c", "c#1")
	s.fail("r/child/c", "c#2")
	s.step("r/child/c", "c#3")

	ops := []Op{
		{Do: Step, Name: "kept"}, {Do: Child, Name: "child", Ops: []Op{{Do: Once, Name: "once"}}}, {Do: Receive, Name: "first"},
		{Do: Step, Name: "cut"}, {Do: Receive, Name: "second"},
	}
	original := s.run(Plan{UID: "o", Ops: ops, ForkAt: "cut"}, Ending{Values: Values{
		"o/kept": "w#1", "o/child/once": "w#2", "o/first": "note-1", "o/cut": "w#3", "o/second": "note-2",
	}})
	original.Fork = s.run(Plan{UID: "f", Kept: ops[:3], Ops: ops[3:]}, Ending{Values: Values{
		"f/kept": "w#1", "o/child/once": "w#2", "f/first": "note-1", "f/cut": "w#4", "f/second": "note-2",
	}})
	s.step("o/kept", "w#1")
	s.step("o/child/once", "w#2")
	s.log(effects.Saw, "o/first", "note-1")
	s.step("o/cut", "w#3")
	s.log(effects.Saw, "o/second", "note-2")
	s.step("f/cut", "w#4")
	s.log(effects.Saw, "f/second", "note-2")
	return s
}

func TestTheCheckerFindsEachViolationOfARepairAndNothingElse(t *testing.T) {
	t.Parallel()
	retried := func(uid string, retries Retries) func(*story) {
		return func(s *story) { s.Accounts[0].Retries[uid] = retries }
	}
	forkHas := func(s *story, path, value string) { s.Accounts[2].Ending.Values[path] = value }
	for name, c := range map[string]struct {
		change func(s *story)
		want   Rule
	}{
		"nothing wrong":                      {func(*story) {}, ""},
		"a failure replayed":                 {func(s *story) { s.log(effects.SawFailure, "r/a", "a#1") }, ""},
		"a retry whose answer was lost":      {retried("r", Retries{Failures: 3, Accepted: 2, Unanswered: 1}), ""},
		"a late retry of an unseen failure":  {retried("r", Retries{Failures: 2, Accepted: 2, Unanswered: 1}), ""},
		"a retry of one failure out of two":  {retried("r", Retries{Failures: 4, Accepted: 4}), FailureKept},
		"a child's retry that did nothing":   {retried("r/child", Retries{Failures: 3, Accepted: 3}), FailureKept},
		"one retry that took effect twice":   {retried("r", Retries{Failures: 2, Accepted: 2}), RetriedUnasked},
		"a handled failure called again":     {func(s *story) { s.log(effects.Began, "r/handled", "x#1") }, RanAgain},
		"a success called again by a retry":  {func(s *story) { s.log(effects.Began, "r/a", "x#1") }, RanAgain},
		"a fork that called a kept step":     {func(s *story) { s.log(effects.Began, "f/kept", "x#1") }, ForkRedid},
		"a fork that started a child again":  {func(s *story) { s.log(effects.Began, "f/child/once", "x#1") }, ForkRedid},
		"a fork with another past":           {func(s *story) { forkHas(s, "f/kept", "x#1") }, WrongResult},
		"a fork with another child's result": {func(s *story) { forkHas(s, "o/child/once", "x#1") }, WrongResult},
		"a fork that kept its cut": {func(s *story) {
			s.forget("f/cut")
			s.log(effects.Saw, "f/cut", "w#3")
			forkHas(s, "f/cut", "w#3")
		}, WrongResult},
		"a fork that took a kept signal again": {func(s *story) {
			s.forget("f/second")
			s.log(effects.Saw, "f/second", "note-1")
			forkHas(s, "f/second", "note-1")
		}, WrongSignal},
		"a fork with its original's key": {func(s *story) {
			for i, e := range s.Effects {
				if e.Path == "f/cut" {
					s.Effects[i].Key = "key of o/cut"
				}
			}
		}, KeyShared},
		"a fork that never ended":              {func(s *story) { s.Accounts[2].Ending = nil }, CallFailed},
		"an original that saw its fork's step": {func(s *story) { s.log(effects.Saw, "o/cut", "w#4") }, TwoOutcomes},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := repairedStory()
			c.change(s)
			s.assertBreaks(t, c.want)
		})
	}
}
