package evals

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/evals/grading"
)

// read decodes one key of an answer of ai-agents' evals API.
func read[T any](ctx context.Context, e *evaluation, key, path string, ids ...string) (record T, err error) {
	var answer map[string]json.RawMessage
	path = rest.Path("/evals"+path, ids...)
	err = e.p.AIAgents.Do(ctx, rest.Request{Method: http.MethodGet, Path: path, Query: platform.InAccount(e.AccountUID), As: e.as}, &answer)
	if err != nil {
		return record, err
	}
	if err := json.Unmarshal(answer[key], &record); err != nil {
		return record, catalog.Refusal(CodeBadDefinition, "the %s that ai-agents answers at %s can't be read: %v", key, path, err)
	}
	return record, nil
}

type runRecord struct {
	LaunchID       string       `json:"launch_id"`
	ExperimentID   string       `json:"experiment_id"`
	EvalsetID      string       `json:"evalset_id"`
	EvalsetVersion int          `json:"evalset_version"`
	OwnerUID       string       `json:"owner_uid"`
	BudgetLimit    float64      `json:"budget_limit"`
	Compute        Config       `json:"compute"`
	CreatedAt      catalog.Time `json:"created_at"`
}

type launchRecord struct {
	AccountUID  string  `json:"account_uid"`
	RunMode     string  `json:"run_mode"`
	Config      Config  `json:"config"`
	BudgetLimit float64 `json:"budget_limit"`
}

// The kinds of subject.
const (
	kindAgentspec = "agentspec"
	kindModel     = "model"
	kindTeam      = "team"
)

// subject is what a run evaluates.
type subject struct {
	Kind  string `json:"kind"`
	Ref   string `json:"ref"`
	Model string `json:"model,omitempty"`
}

func (s subject) String() string { return s.Kind + ":" + s.Ref }

type experimentRecord struct {
	EvalsetID string  `json:"evalset_id"`
	Subject   subject `json:"subject"`
	Config    struct {
		Subject     subject `json:"subject"`
		AgentSpecID string  `json:"agent_spec_id"`
	} `json:"config"`
}

func (x experimentRecord) subject() subject {
	s := cmp.Or(x.Subject, x.Config.Subject, subject{Kind: kindAgentspec, Ref: x.Config.AgentSpecID})
	return subject{Kind: strings.ToLower(strings.TrimSpace(s.Kind)), Ref: cmp.Or(strings.TrimSpace(s.Ref), strings.TrimSpace(s.Model))}
}

// versionRecord is the part of an evalset that each version keeps.
type versionRecord struct {
	Cases             []caseRecord        `json:"cases"`
	EvalsetEvaluators []grading.Evaluator `json:"evalset_evaluators"`
	ReportEvaluators  []grading.Evaluator `json:"report_evaluators"`
}

type evalsetRecord struct {
	versionRecord
	Name     string  `json:"name"`
	Version  int     `json:"version"`
	Dataset  dataset `json:"dataset_ref"`
	Metadata struct {
		Preamble string `json:"prompt_preamble"`
	} `json:"metadata"`
}

type dataset struct {
	SourceUID   string `json:"source_uid"`
	RevisionUID string `json:"revision_uid"`
}

type caseRecord struct {
	ID             string              `json:"id"`
	Name           string              `json:"name"`
	Inputs         json.RawMessage     `json:"inputs"`
	ExpectedOutput json.RawMessage     `json:"expected_output"`
	Expected       json.RawMessage     `json:"expected"`
	Evaluators     []grading.Evaluator `json:"evaluators"`
	Metadata       json.RawMessage     `json:"metadata"`
}

func (c caseRecord) expected() json.RawMessage {
	if gjson.ParseBytes(c.ExpectedOutput).Type != gjson.Null {
		return c.ExpectedOutput
	}
	return c.Expected
}

func (c caseRecord) prompt(preamble string) string {
	if preamble = strings.TrimSpace(preamble); preamble != "" {
		return preamble + "\n\nInput:\n" + c.prompt("")
	}
	inputs := gjson.ParseBytes(c.Inputs)
	if !inputs.IsObject() {
		return inputs.String()
	}
	for _, key := range []string{"prompt", "text", "query", "message"} {
		if text := inputs.Get(key).String(); strings.TrimSpace(text) != "" {
			return text
		}
	}
	return string(bytes.TrimSpace(c.Inputs))
}

// named gives every case an id and a name, and refuses two with one id, which would share a record.
func named(cases []caseRecord) ([]caseRecord, error) {
	seen := map[string]bool{}
	for i := range cases {
		c := &cases[i]
		c.ID = cmp.Or(c.ID, fmt.Sprintf("case-%d", i+1))
		c.Name = cmp.Or(c.Name, c.ID)
		if seen[c.ID] {
			return nil, catalog.Refusal(CodeBadDefinition, "two cases have the id %q", c.ID)
		}
		seen[c.ID] = true
	}
	return cases, nil
}
