package evals

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/evals/evalset"
)

// snapshotTicks is how long a snapshot is waited for: half a minute, at the usual tick.
const snapshotTicks = 15

type snapshot struct {
	UID  string `json:"uid"`
	Name string `json:"name"`
}

// wantsSnapshot is true of a task that ran on a sandbox which outlived it.
func (d definition) wantsSnapshot(t task) bool {
	return t.RuntimeName != "" && d.Config.keepsSnapshots() && (t.Failure == nil || t.Failure.Type != failureSandboxLost)
}

// takeSnapshot keeps the sandbox as the task left it. A snapshot that can't be had doesn't fail the task.
func (e *evaluation) takeSnapshot(ctx context.Context, t *task) (err error) {
	if !e.wantsSnapshot(*t) {
		return nil
	}
	name := fmt.Sprintf("benchmark-%s-%s", e.RunUID, t.ID)
	if t.inherited {
		t.SnapshotUID, err = e.findSnapshot(ctx, name)
	}
	if t.SnapshotUID == "" && err == nil {
		t.SnapshotUID, err = e.createSnapshot(ctx, name, *t)
	}
	if err != nil && !isOutage(ctx, err) {
		e.Log.Warn("a task has no snapshot", "case_id", t.ID, "error", err)
		return nil
	}
	return err
}

func (e *evaluation) createSnapshot(ctx context.Context, name string, t task) (uid string, err error) {
	var created struct {
		Snapshot snapshot `json:"snapshot"`
	}
	err = e.p.Runtimes.Do(ctx, rest.Request{Method: http.MethodPost, Path: "/sandbox-snapshots", As: e.as, JSON: map[string]any{
		"runtime_name": t.RuntimeName, "name": name, "description": "The sandbox after task " + t.Name, "stop": false,
	}}, &created)
	uid = created.Snapshot.UID
	for ticks := 0; err == nil && uid == ""; ticks++ {
		if ticks == snapshotTicks {
			return "", errors.New("it was accepted, but never listed")
		}
		if uid, err = e.findSnapshot(ctx, name); err == nil && uid == "" {
			err = rest.Sleep(ctx, e.p.Settings.Tick)
		}
	}
	return uid, err
}

func (e *evaluation) findSnapshot(ctx context.Context, name string) (string, error) {
	var listing struct {
		Snapshots []snapshot `json:"snapshots"`
	}
	err := e.p.Runtimes.Do(ctx, rest.Request{Method: http.MethodGet, Path: "/sandbox-snapshots", As: e.as}, &listing)
	for _, s := range listing.Snapshots {
		if s.Name == name {
			return s.UID, nil
		}
	}
	return "", err
}

// writeEvidence stores the task's notebook. One that can't be stored doesn't fail the task.
func (e *evaluation) writeEvidence(ctx context.Context, t *task, c evalset.Case) {
	if e.SpaceUID == "" {
		return
	}
	notebook, err := json.Marshal(e.notebookOf(*t, c))
	if err == nil {
		t.NotebookUID, err = e.p.Spacer.CreateNotebook(ctx, e.as, platform.Item{
			SpaceUID: e.SpaceUID, Name: t.Name, Content: notebook, Description: fmt.Sprintf("Evidence of task %s in run %s", t.ID, e.RunUID),
		})
	}
	if err != nil {
		e.Log.Warn("a task has no evidence notebook", "case_id", t.ID, "error", err)
	}
}

// notebookOf is an nbformat 4.5 document. What people and agents wrote is fenced, so it is shown and never rendered.
func (d definition) notebookOf(t task, c evalset.Case) map[string]any {
	var cells []map[string]any
	section := func(title, text string) {
		if text != "" {
			fence := strings.Repeat("`", max(3, longestRun(text, '`')+1))
			cells = append(cells, map[string]any{
				"cell_type": "markdown", "id": strings.ToLower(title), "metadata": map[string]any{},
				"source": fmt.Sprintf("## %s\n\n%s\n%s\n%s", title, fence, text, fence),
			})
		}
	}
	pretty := func(value any) string { return strings.TrimSpace(gjson.Get(asJSON(value), "@pretty").Raw) }

	section("Task", fmt.Sprintf("%s: %s, score %g\nBenchmark: %s, version %d\nSubject: %s\nTook %s and %g credits\nSnapshot: %s",
		t.Name, t.Status, t.Score, d.EvalsetName, d.EvalsetVersion, d.Subject, t.Duration.Round(time.Millisecond), t.Cost, cmp.Or(t.SnapshotUID, "none")))
	section("Prompt", t.Prompt)
	section("Expected", gjson.ParseBytes(c.Answer()).String())
	section("Answer", t.Output)
	section("Failure", pretty(t.Failure))
	section("Verdicts", pretty(t.Verdicts))
	section("Tools", pretty(t.Trajectory))
	return map[string]any{
		"nbformat": 4, "nbformat_minor": 5, "cells": cells,
		"metadata": map[string]any{
			"kernelspec": map[string]string{"name": "python3", "display_name": "Python 3", "language": "python"},
			"datalayer": map[string]string{
				"run_id": d.RunUID, "launch_id": d.LaunchUID, "case_id": t.ID,
				"sandbox_snapshot_uid": t.SnapshotUID, "execution_id": t.ExecutionID, "trace_id": t.TraceID,
			},
		},
	}
}

func longestRun(text string, of rune) (longest int) {
	for run := range strings.FieldsFuncSeq(text, func(r rune) bool { return r != of }) {
		longest = max(longest, len(run))
	}
	return longest
}
