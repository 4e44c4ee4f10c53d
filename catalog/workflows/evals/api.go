package evals

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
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
