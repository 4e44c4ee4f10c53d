package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/check"
	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/dbos"
	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/settings"
)

// capturedRequests reads a file, or standard input for "-".
func capturedRequests(path string) ([]check.Request, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil { //nolint:gosec // the operator names the file
			return nil, err
		}
		defer file.Close()
	}
	requests, err := check.ReadRequests(file)
	if err == nil && len(requests) == 0 {
		return nil, fmt.Errorf("%s holds no request", file.Name())
	}
	return requests, err
}

// pastRequests reads what the Python service was sent, from its own database if that is set, and otherwise from ours.
func pastRequests(ctx context.Context, d settings.Database, entries []*catalog.Entry) ([]check.Request, []check.Finding) {
	const subject, instead = "the Python service's runs", "; give captured requests with --requests"
	if d.DBOSURL != "" {
		d.URL = ""
	}
	variable, url := d.Source()
	if url == "" {
		return nil, []check.Finding{{Subject: subject, Verdict: check.Unset, Detail: "DBOS_DATABASE_URL is not set" + instead}}
	}
	var workflows []string
	for _, entry := range entries {
		workflows = append(workflows, entry.Name)
	}
	var history dbos.History
	config, err := d.PoolConfig()
	if err == nil {
		history, err = dbos.ReadHistory(ctx, config.ConnConfig, workflows)
	}
	if err == nil && history.Databases == nil {
		return nil, []check.Finding{{Subject: subject, Verdict: check.Unset, Detail: "the database of " + variable + " has no tables of DBOS" + instead}}
	}
	findings := []check.Finding{
		check.Judge(subject, err, fmt.Sprintf("%d starts and signals were read from %s", len(history.Requests), strings.Join(history.Databases, " and "))),
	}
	if err == nil && len(history.Requests) == 0 {
		findings[0].Verdict = check.Unset
	}
	var others []string
	for _, name := range slices.Sorted(maps.Keys(history.Others)) {
		others = append(others, fmt.Sprintf("%d of %.100q", history.Others[name], name))
	}
	if others != nil {
		detail := "these were not tried, since the catalog has no workflow of their name: " + strings.Join(others, ", ") + instead
		findings = append(findings, check.Finding{Subject: subject, Verdict: check.Unset, Detail: detail})
	}
	for _, cause := range slices.Sorted(maps.Keys(history.Unreadable)) {
		detail := fmt.Sprintf("can't read %d %s%s", history.Unreadable[cause], cause, instead)
		findings = append(findings, check.Finding{Subject: subject, Verdict: check.Unset, Detail: detail})
	}
	return history.Requests, findings
}
