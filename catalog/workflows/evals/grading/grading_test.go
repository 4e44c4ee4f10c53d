package grading

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func rule(name, arguments string) Evaluator {
	return Evaluator{Name: name, Arguments: json.RawMessage(arguments)}
}

func replying(reply string) Judge {
	return func(context.Context, Question) (string, error) { return reply, nil }
}

func TestEquals(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		expected, answer string
		passes           bool
	}{
		{`"Paris"`, " Paris\n", true},
		{`"Paris"`, "paris", false},
		{`{"text":"Paris","note":"x"}`, "Paris", true},
		{`{"text":42}`, "42", true},
		{`true`, "True", true},
		{`true`, "true", false},
		{`1e3`, "1000.0", true},
		{`0.00001`, "1e-05", true},
		{`null`, "anything", true},
		{``, "anything", true},
		{`{}`, "anything", true},
		{`{"rows":3}`, "anything", false},
		{`{"rows":3}`, "", false},
		{`{"rows":3}`, `{"rows":4}`, false},
		{`{"rows":3}`, `{"rows":"3"}`, false},
		{`{"rows":3}`, `{"rows":3,"more":1}`, false},
		{`{"rows":3}`, `{"rows":3} or so`, false},
		{`{"rows":3,"ok":[true,null]}`, `{ "ok": [true, null], "rows": 3.0 }`, true},
		{`{"rows":3}`, "```json\n{\"rows\": 3}\n```\n", true},
		{`{"id":9007199254740993}`, `{"id":9007199254740992}`, false},
		{`["a",1,{"k":null}]`, `['a', 1, {'k': None}]`, true},
		{`["it's"]`, `["it's"]`, true},
		{`[1,2]`, `[2,1]`, false},
	} {
		grade := Answer(t.Context(), c.answer, json.RawMessage(c.expected), []Evaluator{{Name: " Equals-Expected "}}, nil)
		assert.Equal(t, c.passes, grade.Passed, "%q against %s", c.answer, c.expected)
	}
}

func TestContains(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		arguments, expected string
		passes              bool
	}{
		{`{"tokens":["MEAN",42,""]}`, `"absent"`, true},
		{`{"tokens":["mean","median"]}`, `"mean"`, false},
		{`{"tokens":["MEAN"],"case_sensitive":true}`, `null`, false},
		{`{"tokens":[],"substring":"is 42","value":"absent"}`, `null`, true},
		{`{"value":43}`, `null`, false},
		{`{}`, `{"text":"the mean"}`, true},
		{``, `"absent"`, false},
		{``, `null`, true},
	} {
		grade := Answer(t.Context(), "The mean is 42.", json.RawMessage(c.expected), []Evaluator{rule("contains", c.arguments)}, nil)
		assert.Equal(t, c.passes, grade.Passed, "%s with %s", c.arguments, c.expected)
	}
}

func TestJudgeVerdicts(t *testing.T) {
	t.Parallel()
	unusable := Verdict{Undecided: true, FailureMode: "other", FailureStage: StageScorer}
	for _, c := range []struct {
		arguments, reply string
		want             Verdict
	}{
		{``, `Sure {not json} {"score":0.91239,"explanation":"a } in text","failure_mode":"format"} done`, Verdict{Passed: true, Score: 0.9124}},
		{``, `{"score":7}`, Verdict{Passed: true, Score: 1}},
		{``, `{"score":"0.7"}`, Verdict{Passed: true, Score: 0.7}},
		{``, `{"score":0.9,"passed":false,"failure_mode":"Wrong-Answer"}`, Verdict{Score: 0.9, FailureMode: "wrong_answer"}},
		{`{"threshold":0}`, `{"score":0.6,"passed":true,"failure_mode":"sloppy"}`, Verdict{Score: 0.6, FailureMode: "other"}},
		{`{"threshold":0.5}`, `{"score":0.6}`, Verdict{Passed: true, Score: 0.6}},
		{`{"failure_modes":["sloppy"]}`, `{"score":-1,"failure_mode":"sloppy"}`, Verdict{FailureMode: "sloppy"}},
		{``, `Looks fine to me.`, unusable},
		{``, `{"passed":true}`, unusable},
		{``, `{"score":"NaN"}`, unusable},
	} {
		got := Answer(t.Context(), "a", nil, []Evaluator{rule("llm-judge", c.arguments)}, replying(c.reply)).Verdicts[0]
		got.Name, got.Reason = "", ""
		assert.Equal(t, c.want, got, c.reply)
	}
}

func TestJudgeIsShownTheRubricTheExpectedValueAndTheAnswer(t *testing.T) {
	t.Parallel()
	var asked Question
	Answer(t.Context(), "three rows", json.RawMessage(`{"rows":3}`), []Evaluator{rule("llm_judge", `{"model":"m","rubric":"Count rows."}`)},
		func(_ context.Context, q Question) (string, error) { asked = q; return "", nil })

	assert.Equal(t, "m", asked.Model)
	for _, part := range []string{"Count rows.", `{"rows":3}`, "three rows", "tool_misuse"} {
		assert.Contains(t, asked.User, part)
	}
}

func TestAMissingOrBrokenJudgeFailsTheAnswer(t *testing.T) {
	t.Parallel()
	broken := func(context.Context, Question) (string, error) { return "", errors.New("no route") }
	for reason, judge := range map[string]Judge{"DATALAYER_AI_INFERENCE_URL": nil, "no route": broken} {
		grade := Answer(t.Context(), "a", nil, []Evaluator{{Name: "llm_judge"}}, judge)
		assert.False(t, grade.Passed || grade.Undecided)
		assert.Equal(t, StageScorer, grade.FailureStage)
		assert.Contains(t, grade.Explanation, reason)
	}
}

func TestVerdictsCombine(t *testing.T) {
	t.Parallel()
	all := []Evaluator{{Name: "equals"}, {Name: "max-duration"}, {Name: "contains"}, {Name: "llm_judge"}}
	expected := json.RawMessage(`"yes"`)

	grade := Answer(t.Context(), "yes!", expected, all, replying(`{"score":1}`))
	assert.False(t, grade.Passed)
	assert.InDelta(t, 0.6667, grade.Score, 1e-9)
	assert.Equal(t, "the answer is not the expected text; everything was found", grade.Explanation)
	assert.Equal(t, Verdict{Name: "max_duration", Skipped: true}, grade.Verdicts[1])

	assert.True(t, Answer(t.Context(), "yes", expected, all, replying("hm")).Undecided)
	assert.False(t, Answer(t.Context(), "no", expected, all, replying("hm")).Undecided, "another evaluator has decided")

	nothingApplies := Answer(t.Context(), "no", expected, all[1:2], nil)
	assert.True(t, nothingApplies.Passed)
	assert.InDelta(t, 1, nothingApplies.Score, 0)
}

func TestAggregate(t *testing.T) {
	t.Parallel()
	yes, no, skipped := Verdict{Passed: true, Score: 1}, Verdict{}, Verdict{Skipped: true}
	usage := ReadUsage(gjson.Parse(`{"input_tokens":3,"output_tokens":4,"credits":0.1,"requests":"Inf"}`))
	metrics := Aggregate([]Graded{
		{CaseResult: CaseResult{Passed: true, Score: 1}, Verdicts: []Verdict{yes, skipped, yes}, Usage: usage},
		{CaseResult: CaseResult{Score: 0.5}, Verdicts: []Verdict{yes, skipped, no}, Usage: usage},
		{CaseResult: CaseResult{Passed: true, Score: 1}, OwnEvaluators: true, Verdicts: []Verdict{yes}, Usage: usage},
		{}, // produced no answer
	},
		[]Evaluator{{Name: "contains"}, {Name: "is-instance"}, {Name: "contains"}},
		[]Evaluator{rule("pass-rate-threshold", `{"min_pass_rate":0.5}`), rule("pass_rate_threshold", `{"min_pass_rate":"low"}`), {Name: "precision-recall-evaluator"}})

	assert.Len(t, metrics.CaseResults, 4)
	metrics.CaseResults = nil
	got, err := json.Marshal(metrics)
	require.NoError(t, err)
	assert.JSONEq(t, `{"pass_rate":0.5,"total_cases":4,"passed":2,"failed":2,"avg_score":0.625,"case_results":null,
		"pydantic_ai_usage":{"prompt_tokens":9,"completion_tokens":12,"total_tokens":21,"credits_consumed":0.3},
		"evaluator_results":[
		{"name":"contains","scope":"evalset","passed":false,"score":0.6667,"passed_cases":2,"total_cases":3,"summary":"2 of 3 cases passed"},
		{"name":"contains","scope":"evalset","passed":false,"score":0.3333,"passed_cases":1,"total_cases":3,"summary":"1 of 3 cases passed"},
		{"name":"pass_rate_threshold","scope":"report","passed":true,"score":0.5,"observed":0.5,"threshold":0.5,"summary":"pass rate 0.5 against a threshold of 0.5"},
		{"name":"pass_rate_threshold","scope":"report","passed":false,"score":0.5,"observed":0.5,"threshold":0.8,"summary":"pass rate 0.5 against a threshold of 0.8"},
		{"name":"precision_recall_evaluator","scope":"report","passed":false,"score":null,"summary":"this evaluator is not implemented"}]}`, string(got))
}

func TestAnEmptyRunPassesNoThreshold(t *testing.T) {
	t.Parallel()
	metrics := Aggregate(nil, []Evaluator{{Name: "equals"}}, []Evaluator{rule("pass_rate_threshold", `{"min_pass_rate":0}`)})
	require.Len(t, metrics.EvaluatorResults, 1)
	assert.False(t, metrics.EvaluatorResults[0].Passed)
}

func FuzzJudgeReply(f *testing.F) {
	f.Add(`so {"score":0.5,"passed":true}`)
	f.Add(strings.Repeat(`{"a":`, 500))
	f.Fuzz(func(t *testing.T, reply string) {
		verdict := readVerdict(reply, defaultThreshold, defaultModes)
		require.True(t, verdict.Score >= 0 && verdict.Score <= 1)
		require.Equal(t, verdict.Passed, verdict.FailureMode == "")
	})
}

func FuzzAStructuredValueEqualsItself(f *testing.F) {
	f.Add(`{"a":[1,2.50,"x",null,1e999]}`)
	f.Fuzz(func(t *testing.T, value string) {
		grade := Answer(t.Context(), value, json.RawMessage(value), []Evaluator{{Name: "equals"}}, nil)
		if json.Valid([]byte(value)) && structured(gjson.Parse(value)) {
			require.True(t, grade.Passed)
		}
	})
}
