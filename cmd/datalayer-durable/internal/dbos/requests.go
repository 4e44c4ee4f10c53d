package dbos

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/catalog/platform/check"
	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/dbos/db"
	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/pickle"
)

// History is what callers sent to the Python service.
type History struct {
	// Databases names those that have DBOS's tables.
	Databases []string
	Requests  []check.Request
	// Unreadable counts, by cause, the runs and signals that are not among them.
	Unreadable map[string]int
	// Others counts the latest runs of the workflows that were not asked for, by name.
	Others map[string]int64
}

// ReadHistory reads the latest starts and signals of each workflow.
func ReadHistory(ctx context.Context, config *pgx.ConnConfig, workflows []string) (History, error) {
	h := History{Unreadable: map[string]int{}, Others: map[string]int64{}}
	err := eachDatabase(ctx, config, func(ctx context.Context, queries *db.Queries, database string) error {
		h.Databases = append(h.Databases, database)
		if err := h.countOthers(ctx, queries, workflows); err != nil {
			return err
		}
		tables, err := queries.FindDBOSTables(ctx)
		for _, workflow := range workflows {
			if err == nil {
				err = h.readStarts(ctx, queries, workflow, tables.Inputs)
			}
			if err == nil && tables.Notifications {
				err = h.readSignals(ctx, queries, workflow)
			}
		}
		return err
	})
	return h, err
}

func (h *History) countOthers(ctx context.Context, queries *db.Queries, workflows []string) error {
	latest, err := queries.LatestDBOSWorkflows(ctx)
	for _, workflow := range latest {
		if !slices.Contains(workflows, workflow.Name) {
			h.Others[workflow.Name] += workflow.Runs
		}
	}
	return err
}

func (h *History) readStarts(ctx context.Context, queries *db.Queries, workflow string, inputsApart bool) error {
	runs, err := queries.LatestDBOSRuns(ctx, workflow)
	for _, run := range runs {
		if run.Inputs == "" && inputsApart {
			if run.Inputs, err = queries.DBOSInputs(ctx, run.Uid); err != nil {
				return err
			}
		}
		inputs, unreadable := decode(run.Inputs)
		if unreadable == nil {
			inputs, unreadable = argumentsIn(inputs)
		}
		h.add(check.Request{Workflow: workflow}, inputs, unreadable)
	}
	return err
}

func (h *History) readSignals(ctx context.Context, queries *db.Queries, workflow string) error {
	signals, err := queries.LatestDBOSSignals(ctx, workflow)
	for _, signal := range signals {
		payload, unreadable := decode(signal.Message)
		// The message may be the payload, under the signal's name as its topic, or the whole request.
		message, _ := payload.(map[string]any)
		if name, _ := message["name"].(string); name != "" && slices.Contains(slices.Collect(maps.Keys(message)), "payload") {
			signal.Topic, payload = name, message["payload"]
		}
		if signal.Topic == "" {
			unreadable = cmp.Or(unreadable, errors.New("it is a message with no topic"))
		}
		h.add(check.Request{Workflow: workflow, Signal: signal.Topic}, payload, unreadable)
	}
	return err
}

func (h *History) add(request check.Request, body any, unreadable error) {
	if unreadable == nil {
		request.Body, unreadable = json.Marshal(body)
	}
	if unreadable != nil {
		h.Unreadable[fmt.Sprintf("of %s: %v", request.Workflow, unreadable)]++
		return
	}
	h.Requests = append(h.Requests, request)
}

// decode reads each of DBOS's encodings: JSON, or base64 of a pickle or of JSON.
func decode(stored string) (value any, err error) {
	content := []byte(stored)
	if stored == "" {
		return nil, errors.New("it is empty, or over 1 MiB")
	} else if !json.Valid(content) {
		content, _ = base64.StdEncoding.DecodeString(stored) // What is not base64 is not JSON below.
	}
	if bytes.HasPrefix(content, []byte{0x80}) {
		return pickle.Read(content)
	}
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber()
	if decoder.Decode(&value) != nil {
		return nil, errors.New("it is neither JSON nor a pickle")
	}
	return value, nil
}

// argumentsIn finds a start's arguments among the parameters of the Python function, whose signature is not public.
// They are the parameter named arguments, or else the only dict. If that has no string beside it, and holds both
// arguments and the run's own name or uid, it is the whole request.
func argumentsIn(inputs any) (any, error) {
	call, _ := inputs.(map[string]any)
	var positional []any
	named := map[string]any{}
	for _, keys := range [][2]string{{"args", "kwargs"}, {"positionalArgs", "namedArgs"}} {
		list, _ := call[keys[0]].([]any)
		dict, _ := call[keys[1]].(map[string]any)
		positional = append(positional, list...)
		maps.Copy(named, dict)
	}
	if arguments, ok := named["arguments"]; ok {
		return arguments, nil
	}
	var dicts []map[string]any
	alone := true
	for _, parameter := range slices.AppendSeq(positional, maps.Values(named)) {
		switch parameter := parameter.(type) {
		case map[string]any:
			dicts = append(dicts, parameter)
		case string:
			alone = false
		}
	}
	if len(dicts) != 1 {
		return nil, fmt.Errorf("its function was given %d dicts, so which is the arguments is not known", len(dicts))
	}
	if arguments, ok := dicts[0]["arguments"]; ok && alone && (dicts[0]["task_uid"] != nil || dicts[0]["workflow"] != nil) {
		return arguments, nil
	}
	return dicts[0], nil
}
