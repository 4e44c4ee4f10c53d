package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/catalog/runner/library"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/settings"
	"github.com/datalayer/datalayer-durable/durable"
)

// checkReplay rehearses the open runs of the database with this binary's catalog.
func checkReplay(ctx context.Context) error {
	s, err := settings.ForReplay(settings.ReadEnvironment())
	if err != nil {
		return err
	}
	log := s.LogLevel.Logger()
	catalog, err := workflows.New(s.Catalog, log)
	if err != nil {
		return err
	}
	defer catalog.Close()
	pool, err := connect(ctx, s.Database)
	if err != nil {
		return err
	}
	defer pool.Close()

	config := durable.Config{
		Workflows: library.New(catalog.Entries, log).Handlers(), Schema: s.Database.Schema, Version: s.ApplicationVersion(release), Logger: log,
	}
	var shown time.Time
	report, err := durable.CheckReplay(ctx, pool, config, func(runs int) {
		if time.Since(shown) >= time.Second {
			shown = time.Now()
			fmt.Fprintf(os.Stderr, "rehearsed so far: %d\n", runs)
		}
	})
	if err != nil {
		return fmt.Errorf("rehearse the runs of the schema %q (DATALAYER_DURABLE_SCHEMA): %w", s.Database.Schema, err)
	}
	printReplayReport(os.Stdout, report)
	if report.Stalls > 0 {
		return fmt.Errorf("this build would stall %d of the open runs", report.Stalls)
	}
	return nil
}

func printReplayReport(out io.Writer, report *durable.ReplayReport) {
	for _, group := range report.Groups {
		verdict := string(group.Outlook)
		if group.Provisional {
			verdict += " (provisional)"
		}
		if group.Reason != "" {
			verdict += ": " + group.Reason
		}
		fmt.Fprintf(out, "%d %s %s\n    for example: %s\n", group.Runs, group.Workflow, verdict, strings.Join(group.Examples, ", "))
		if group.Cause != nil {
			fmt.Fprintf(out, "    %s: %s\n", group.Cause.Code, strings.ReplaceAll(group.Cause.Message, "\n", "\n    "))
		}
	}
	fmt.Fprintf(out, "Open runs: %d. Would stall: %d.\n", report.Runs, report.Stalls)
}
