package evals

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
	"github.com/datalayer/datalayer-durable/catalog/workflows/evals/evalset"
	"github.com/datalayer/datalayer-durable/catalog/workflows/evals/grading"
)

func TestArgumentsTakeEitherSpellingAndNameABadField(t *testing.T) {
	t.Parallel()
	args, err := catalog.Decode[Arguments]([]byte(`{"user_uid":"u","run_id":" r ","launch_uid":"l","launch_id":"l",
		"config":{"Environment":"gpu","retention":" NONE ","request_timeout_seconds":"2m","git":{"sha":"x"}}}`))
	require.NoError(t, err)
	assert.Equal(t, []string{"r", "l", "gpu"}, []string{args.RunUID, args.LaunchUID, args.Config.Environment.Name})
	assert.False(t, args.Config.keepsSnapshots())
	assert.EqualValues(t, 120, args.Config.RequestTimeout)

	for raw, field := range map[string]string{
		`{}`: "user_uid",
		`{"user_uid":"u","run_uid":"a","run_id":"b"}`:     "run_id",
		`{"user_uid":"u","config":{"concurrency":65}}`:    "config.concurrency",
		`{"user_uid":"u","config":{"slots":"many"}}`:      "config.slots",
		`{"user_uid":"u","config":{"budget":-1}}`:         "config.budget",
		`{"user_uid":"u","config":[]}`:                    "config",
		`{"user_uid":"u","evalset_version":-1,"x":"abc"}`: "evalset_version",
	} {
		_, err := catalog.Decode[Arguments]([]byte(raw))
		var bad *catalog.FieldError
		require.ErrorAs(t, err, &bad, raw)
		assert.Equal(t, field, bad.Field)
	}
}

func TestTheSubjectIsFoundWhereverTheExperimentKeepsIt(t *testing.T) {
	t.Parallel()
	for raw, want := range map[string]string{
		`{"subject":{"kind":" Team","ref":"a"},"config":{"agent_spec_id":"b"}}`: "team:a",
		`{"subject":null,"config":{"subject":{"kind":"model","model":"m"}}}`:    "model:m",
		`{"subject":{},"config":{"agent_spec_id":"b"}}`:                         "agentspec:b",
	} {
		var experiment experimentRecord
		require.NoError(t, json.Unmarshal([]byte(raw), &experiment))
		assert.Equal(t, want, experiment.subject().String())
	}
}

func TestAStreamGivesItsTextUsageAndTools(t *testing.T) {
	t.Parallel()
	r, whole, err := readStream(strings.NewReader(strings.Join([]string{
		`: keep-alive`, `data: not json`, `data: {"type":"tool-output-available","output":"the-persons-key"}`,
		`data: {"delta":" my key is the-per"}`, `data:{"textDelta":"sons-key","content":{"not":"text"}}`,
		`data: {"messageMetadata":{"usage":{"prompt_tokens":2,"cost_credits":0.5}}}`, `data: [DONE]`,
	}, "\r\n\r\n")), "the-persons-key")

	require.NoError(t, err)
	assert.True(t, whole)
	assert.Equal(t, reply{
		Output: "my key is [redacted]", Usage: grading.Usage{PromptTokens: 2, TotalTokens: 2, Credits: 0.5},
		Trajectory: []json.RawMessage{[]byte(`{"type":"tool-output-available","output":"[redacted]"}`)},
	}, r)
}

func TestAStreamWithNoTextIsAFailure(t *testing.T) {
	t.Parallel()
	r, _, err := readStream(strings.NewReader("data: {\"type\":\"error\",\"errorText\":\"no model\"}\n\n"), "")
	require.NoError(t, err)
	assert.Equal(t, noAgent("no model"), r.Failure)

	broken := errors.New("reset")
	_, whole, err := readStream(io.MultiReader(strings.NewReader("data: {\"delta\":\"half\"}\n\n"), iotest.ErrReader(broken)), "")
	require.ErrorIs(t, err, broken)
	assert.False(t, whole)
}

func FuzzStream(f *testing.F) {
	f.Add("data: {\"type\":\"tool-x\",\"delta\":\"a\",\"usage\":{\"credits\":1e400}}\n\ndata: [DONE]\n\n")
	f.Fuzz(func(t *testing.T, stream string) {
		r, _, _ := readStream(strings.NewReader(stream), "the-persons-key")
		require.Equal(t, r.Output == "", r.Failure != nil)
		_, err := json.Marshal(r)
		require.NoError(t, err, "whatever an agent says can be stored")
	})
}

func TestALaunchStandsAsItsRunsDo(t *testing.T) {
	t.Parallel()
	for runs, want := range map[string]string{
		"provisioning queued":      "provisioning",
		"completed queued":         "running",
		"blocked running":          "running",
		"failed blocked completed": "blocked",
		"cancelled failed":         "failed",
		"completed cancelled":      "cancelled",
		"completed review":         "completed",
	} {
		var docs []solr.Doc
		for status := range strings.FieldsSeq(runs) {
			docs = append(docs, solr.Doc{Fields: map[string]json.RawMessage{"status": []byte(`"` + status + `"`)}})
		}
		status, _, _ := launchStanding(docs)
		assert.Equal(t, want, status, runs)
	}
}

func TestAReproductionMayDifferByOneTask(t *testing.T) {
	t.Parallel()
	before := map[string]counts{"close": {5, 6}, "better": {3, 6}, "shorter": {5, 6}, "skipped": {5, 6}}
	now := map[string]counts{"close": {4, 6}, "better": {5, 6}, "shorter": {5, 5}, "new": {0, 6}}
	assert.Equal(t, []string{
		"better passed 5 tasks, and 3 before.", "shorter ran 5 tasks, and 6 before.", "skipped was not run again.",
	}, differences(before, now))
}

func TestAnAnswerStaysInsideItsFenceInTheNotebook(t *testing.T) {
	t.Parallel()
	notebook := definition{}.notebookOf(task{reply: reply{Output: "```\n# heading"}}, evalset.Case{})
	assert.Contains(t, asJSON(notebook), asJSON("## Answer\n\n````\n```\n# heading\n````"))
}
