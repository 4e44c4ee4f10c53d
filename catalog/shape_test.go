package catalog_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog"
)

type Shared struct {
	User string `json:"user_uid" alias:"owner" jsonschema:"who"`
}

type arguments struct {
	Shared
	Code    string          `json:"code,omitempty" catalog:"verbatim"`
	At      catalog.Time    `json:"at,omitzero"`
	Timeout catalog.Seconds `json:"timeout,omitempty"`
	Extra   json.RawMessage `json:"extra,omitempty"`
	Limits  *struct {
		Count int `json:"count" catalog:"shorthand"`
	} `json:"limits,omitempty" alias:"max=count" unused:"note"`
}

func shape() catalog.Shape { return entry().Arguments }

func entry() *catalog.Entry {
	nothing := func(context.Context, *catalog.Call, arguments) (catalog.Answer, error) { return catalog.Done(nil) }
	return catalog.Workflow[arguments]{Name: "W", Queue: "q", Steps: []catalog.Step[arguments]{{Name: "only", Run: nothing}}}.Entry()
}

func TestArgumentsAreCleanedAndEmptyUnknownKeysLeftOut(t *testing.T) {
	t.Parallel()
	checked, err := shape().Check(json.RawMessage(
		`{" User_UID": " u1\n", "code": " x\n", "at": null, "extra": 12345678901234567890, "token": " ", "$continued": { }, "a": null, "b": [], "max": "", "limits": {"count": null}}`), nil)
	require.NoError(t, err)
	assert.Equal(t, `{"user_uid":"u1","code":" x\n","extra":12345678901234567890}`, string(checked))
}

func TestAnUnknownKeyIsRefusedWithTheNearestKnownOne(t *testing.T) {
	t.Parallel()
	for input, message := range map[string]string{
		`{"userId": "a"}`: `unknown "userid" (nearest known: user_uid)`,
		`{"user_uid": "a", "timeout_ms": 0, "cdoe": false}`: `unknown "cdoe" (nearest known: code), "timeout_ms" (nearest known: timeout);`,
		`{"user_uid": "a", "limits": {"cuont": 1}}`:         `unknown "limits.cuont" (nearest known: limits.count)`,
		`{"user_uid": "a", "$continued": {"run": 1}}`:       `unknown "$continued"`,
	} {
		_, err := shape().Check(json.RawMessage(input), nil)
		assert.ErrorContains(t, err, message, input)
	}

	many := map[string]int{}
	for i := range 1000 {
		many[fmt.Sprint(i, strings.Repeat("x", 1000))] = 1
	}
	raw, err := json.Marshal(many)
	require.NoError(t, err)
	_, err = shape().Check(raw, nil)
	require.ErrorContains(t, err, "990 more")
	assert.Less(t, len(err.Error()), 2000)
}

func TestAliasesAndRenamesReachTheSameFields(t *testing.T) {
	t.Parallel()
	file, err := catalog.ParseNames([]byte("\ufeff"+`{
		"*": {"arguments": {"Debug": null, "who": "code", "code": null, "owner": "user_uid"}},
		" w ": {"arguments": {"who": "USER_UID", "context.n": "limits.count", "bounds": "limits", "code": null}}}`), []*catalog.Entry{entry()})
	require.NoError(t, err)
	for _, input := range []string{
		`{"owner": "a", "max": 2}`, `{"user_uid": "a", "owner": "a", "limits": 2}`, `{"user_uid": "", "owner": "a", "limits": {"count": 2, "note": "x"}}`,
		`{"who": "a", "context": {"n": 2}, "debug": true, "code": "1"}`, `{"who": "a", "bounds": {"count": 2}}`,
	} {
		checked, err := shape().Check(json.RawMessage(input), file.For(entry()).Arguments)
		require.NoError(t, err, input)
		assert.JSONEq(t, `{"user_uid":"a","limits":{"count":2}}`, string(checked), input)
	}
	_, err = shape().Check(json.RawMessage(`{"who": "a", "context": {"n": 2, "m": 3}}`), file.For(entry()).Arguments)
	assert.ErrorContains(t, err, `unknown "context.m"`)
}

func TestANamesFileThatCannotMeanWhatItSaysIsRefused(t *testing.T) {
	t.Parallel()
	for content, message := range map[string]string{
		``:                                      "not a JSON object",
		`{} {}`:                                 "after top-level value",
		`{"V": {}}`:                             `no workflow "V"`,
		`{"W": {}, "w": {}}`:                    "W is there twice",
		`{"W": {"argument": {}}}`:               `line 1: "argument" is not a known key`,
		"{\"W\": {},\n\"W\": {}}":               `line 2: "W" is there twice`,
		`{"W": {"arguments": {"a": "timout"}}}`: `no argument "timout" (nearest known: timeout)`,
		`{"*": {"arguments": {"a": ""}}}`:       `no argument ""`,
		`{"W": {"arguments": {"a": "?"}}}`:      "still to be decided",
		`{"W": {"arguments": {"a": null, "A": "code"}}}`: "is there twice",
		`{"*": {"arguments": {"Timeout": null}}}`:        `argument "timeout" already means something to W`,
		`{"*": {"arguments": {"owner": "code"}}}`:        `argument "owner" already means something to W`,
		`{"W": {"signals": {"a": "b"}}}`:                 `no signal "b"`,
		`{"W": {"payloads": {"a": {}}}}`:                 `no signal "a"`,
	} {
		_, err := catalog.ParseNames([]byte(content), []*catalog.Entry{entry()})
		assert.ErrorContains(t, err, message, content)
	}
}

func TestABadArgumentIsNamed(t *testing.T) {
	t.Parallel()
	for input, message := range map[string]string{
		`{}`:                              "user_uid is required",
		`{"user_uid": " "}`:               "user_uid is required",
		`{"user_uid": []}`:                "user_uid must be a string, not array",
		`{"user_uid":"a","USER_UID":"b"}`: "user_uid is given twice",
		`{"user_uid":"a","owner":"b"}`:    "user_uid is given twice, as owner and as user_uid",
		`"text"`:                          "must be a JSON object",
		`{"user_uid":"a","limits":{"count":1.5}}`: "limits.count must be a whole number",
		`{"user_uid":"a","timeout":"1 5"}`:        "timeout must be a number of seconds",
		`{"user_uid":"a","timeout":"NaN"}`:        "timeout must be between",
		`{"user_uid":"a","timeout":-1}`:           "timeout must be between",
		`{"user_uid":"a","at":"2027-01-02"}`:      "at must be a date and time",
		`{"user_uid":"a","at":1798884000000}`:     "at is out of range",
	} {
		_, err := shape().Check(json.RawMessage(input), nil)
		assert.ErrorContains(t, err, message, input)
	}
}

func TestEverySpellingOfATimeIsTheSameTime(t *testing.T) {
	t.Parallel()
	want := time.Date(2027, 1, 2, 10, 0, 0, 0, time.UTC)
	for _, spelling := range []string{
		`"2027-01-02T10:00:00Z"`, `" 2027-01-02t10:00:00z\n"`, `"2027-01-02 10:00:00.000000+00:00"`, `"2027-01-02T11:00:00+0100"`,
		`"2027-01-02 05:00:00 -05"`, `"2027-01-02T10:00"`, `"2027-01-02 10:00:00 UTC"`, `1798884000`, `"1798884000.000"`,
	} {
		var got catalog.Time
		require.NoError(t, json.Unmarshal([]byte(spelling), &got), spelling)
		assert.Equal(t, want, got.Time, spelling)
	}
	for _, spelling := range []string{`90`, `9e1`, `" 90 "`, `"1m30s"`, `"1.5 M"`} {
		var got catalog.Seconds
		require.NoError(t, json.Unmarshal([]byte(spelling), &got), spelling)
		assert.Equal(t, 90*time.Second, got.Duration(), spelling)
	}
}

func TestTheSchemaSaysWhatIsRequired(t *testing.T) {
	t.Parallel()
	var schema struct {
		Required   []string
		Properties map[string]json.RawMessage
	}
	require.NoError(t, json.Unmarshal(shape().Schema, &schema))
	assert.Equal(t, []string{"user_uid"}, schema.Required)
	assert.JSONEq(t, `{"type":"string","description":"who"}`, string(schema.Properties["user_uid"]))
	assert.JSONEq(t, catalog.Seconds(0).JSONSchema(), string(schema.Properties["timeout"]))
}

func TestCleanUpCannotComeAfterTheEnding(t *testing.T) {
	t.Parallel()
	nothing := func(context.Context, *catalog.Call, struct{}) (catalog.Answer, error) { return catalog.Done(nil) }
	assert.PanicsWithValue(t, `catalog: W: step "clean" must come before the OnFailure and Ending steps`, func() {
		catalog.Workflow[struct{}]{Name: "W", Queue: "q", Steps: []catalog.Step[struct{}]{
			{Name: "end", Run: nothing, When: catalog.Ending}, {Name: "clean", Run: nothing, When: catalog.Always},
		}}.Entry()
	})
}

// What is stored must read back, and checking it again must change nothing.
func FuzzCheckedArgumentsAreStable(f *testing.F) {
	f.Add(`{"user_uid":" a","at":"2027-01-02 10:00:00.1234567+01","timeout":"5m","limits":{"count":2}}`)
	f.Add(`{"user_uid":"a","at":0,"timeout":1e-9,"extra":[null]}`)
	check := shape().Check
	f.Fuzz(func(t *testing.T, input string) {
		once, err := check(json.RawMessage(input), nil)
		if err != nil {
			_, named := errors.AsType[*catalog.FieldError](err)
			require.True(t, named, err)
			return
		}
		twice, err := check(once, nil)
		require.NoError(t, err)
		assert.Equal(t, string(once), string(twice))
	})
}
