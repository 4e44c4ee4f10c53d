// Package evalset reads a benchmark's cases, as ai-agents stores them.
package evalset

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/datalayer/datalayer-durable/catalog/workflows/evals/grading"
)

// Content is the part of an evalset that each version keeps.
type Content struct {
	Cases             []Case              `json:"cases"`
	EvalsetEvaluators []grading.Evaluator `json:"evalset_evaluators"`
	ReportEvaluators  []grading.Evaluator `json:"report_evaluators"`
}

// Evalset is an evalset at its latest version.
type Evalset struct {
	Content
	Name     string  `json:"name"`
	Version  int     `json:"version"`
	Dataset  Dataset `json:"dataset_ref"`
	Metadata struct {
		Preamble string `json:"prompt_preamble"`
	} `json:"metadata"`
}

// Dataset names the data that the cases work on.
type Dataset struct {
	SourceUID   string `json:"source_uid"`
	RevisionUID string `json:"revision_uid"`
}

// Case is one question, and how to grade its answer.
type Case struct {
	ID             string              `json:"id"`
	Name           string              `json:"name"`
	Inputs         json.RawMessage     `json:"inputs"`
	ExpectedOutput json.RawMessage     `json:"expected_output"`
	Expected       json.RawMessage     `json:"expected"`
	Evaluators     []grading.Evaluator `json:"evaluators"`
	Metadata       json.RawMessage     `json:"metadata"`
}

// Answer is the expected answer, under either of its names.
func (c Case) Answer() json.RawMessage {
	if gjson.ParseBytes(c.ExpectedOutput).Type != gjson.Null {
		return c.ExpectedOutput
	}
	return c.Expected
}

// Prompt is what the subject is asked.
func (c Case) Prompt(preamble string) string {
	if preamble = strings.TrimSpace(preamble); preamble != "" {
		return preamble + "\n\nInput:\n" + c.Prompt("")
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

// Named gives every case an id and a name, and refuses two with one id, which would share a record.
func Named(cases []Case) ([]Case, error) {
	seen := map[string]bool{}
	for i := range cases {
		c := &cases[i]
		c.ID = cmp.Or(c.ID, fmt.Sprintf("case-%d", i+1))
		c.Name = cmp.Or(c.Name, c.ID)
		if seen[c.ID] {
			return nil, fmt.Errorf("two cases have the id %q", c.ID)
		}
		seen[c.ID] = true
	}
	return cases, nil
}
