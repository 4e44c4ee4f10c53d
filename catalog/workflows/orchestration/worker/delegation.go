package worker

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
)

// Delegation is what a worker is sent.
type Delegation struct {
	Execution  execution.Execution
	Attempt    execution.Attempt
	AccountUID string
	// Credential is the execution's token. Empty sends none.
	Credential rest.Secret
	// Briefing is what a supervisor is told of its members' work.
	Briefing string
}

// Prompt is the objective as one text.
func (d Delegation) Prompt() string {
	var blocks []string
	add := func(label, text string) {
		if text != "" {
			blocks = append(blocks, label+text)
		}
	}
	if d.Attempt.ResumedFrom != "" {
		add("", "This work was paused and is now resumed. Continue from where you stopped; do not start over.")
	}
	objective := d.Execution.Objective
	add("", objective.Goal)
	add("Instructions:\n", string(objective.Instructions))
	var criteria, references strings.Builder
	for _, criterion := range objective.AcceptanceCriteria {
		criteria.WriteString("\n- " + criterion)
	}
	for _, reference := range d.Execution.Context.References {
		need := "optional"
		if reference.Required {
			need = "required"
		}
		fmt.Fprintf(&references, "\n- %s (%s, %s)", reference.URI, reference.Access, need)
	}
	add("Acceptance criteria:", criteria.String())
	add("Context references:", references.String())
	add("", d.Briefing)
	return strings.Join(blocks, "\n\n")
}

type sentBudget struct {
	InputTokens  *int64   `json:"inputTokens,omitempty"`
	OutputTokens *int64   `json:"outputTokens,omitempty"`
	Cost         *float64 `json:"cost,omitempty"`
	Currency     string   `json:"currency,omitempty"`
}

type sentExecution struct {
	ID         string         `json:"executionId"`
	RootID     string         `json:"rootExecutionId"`
	Depth      int            `json:"depth"`
	ParentID   execution.Text `json:"parentExecutionId,omitempty"`
	AccountUID string         `json:"accountUid,omitempty"`
}

// Metadata is the A2A message's metadata, or the ACP prompt's _meta.
func (d Delegation) Metadata(extended bool) execution.Data {
	fields := execution.Data{}
	limits := d.Execution.Policy.Budget
	budget := sentBudget{InputTokens: limits.InputTokens, OutputTokens: limits.OutputTokens, Cost: limits.Cost}
	if limits.Cost != nil {
		budget.Currency = limits.Currency
	}
	if budget != (sentBudget{}) {
		fields["budget"] = budget
	}
	if d.Credential != "" {
		fields["credential"] = string(d.Credential)
	}
	if extended {
		e := d.Execution
		fields["execution"] = sentExecution{e.ID, e.RootID, e.Depth, e.ParentID, d.AccountUID}
		if d.Attempt.ResumedFrom != "" {
			fields["checkpoint"] = execution.Data{"checkpointId": d.Attempt.ResumedFrom}
		}
	}
	if len(fields) == 0 {
		return fields
	}
	return execution.Data{"datalayer": fields}
}

// Report is what a worker adds to its ending, under the key "datalayer".
type Report struct {
	Usage  *execution.Usage `json:"usage"`
	Paused struct {
		CheckpointID string `json:"checkpointId"`
	} `json:"paused"`
	Error struct {
		Code    execution.Code `json:"code"`
		Message string         `json:"message"`
		Details struct {
			Limit string `json:"limit"`
		} `json:"details"`
	} `json:"error"`
}

// ReadReport reads an ending's metadata.
func ReadReport(metadata json.RawMessage) Report {
	var envelope struct {
		Datalayer Report `json:"datalayer"`
	}
	// A field of the wrong type is skipped and the rest is read: a flawed extra must not hide an ending.
	_ = json.Unmarshal(metadata, &envelope)
	if usage := envelope.Datalayer.Usage; usage != nil {
		usage.Currency = cmp.Or(usage.Currency, execution.DefaultCurrency)
	}
	return envelope.Datalayer
}

// Refine returns the ending with what the report adds: the usage, the pause
// that a cancel stands for, or the budget behind a failure.
func (r Report) Refine(ending Ending, worker Capabilities) Ending {
	switch {
	case ending.Move == execution.Cancel && worker.Extended() && r.Paused.CheckpointID != "":
		ending = Ending{Move: execution.Pause, Message: "The worker paused.", CheckpointID: r.Paused.CheckpointID}
	case ending.Move == execution.Fail && r.Error.Code == execution.BudgetExhausted:
		ending = OverBudget(worker.Protocol, r.Error.Message, r.Error.Details.Limit, true)
	}
	ending.Usage = r.Usage
	return ending
}

// OverBudget is the ending of work that a model limit stopped: ours if delegated, else the worker's own.
func OverBudget(protocol execution.Protocol, message, limit string, delegated bool) Ending {
	message = cmp.Or(message, "The worker reached its limit of "+cmp.Or(limit, "model use")+".")
	return Failure(execution.Errorf(execution.BudgetExhausted, "%s", message).From(Source(protocol)).
		With(execution.Data{"budget": execution.ModelBudget, "limit": execution.Text(limit), "delegated": delegated}))
}
