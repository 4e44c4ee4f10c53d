package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/catalog/check"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
)

type checkCommand struct{}

func (checkCommand) Run(life lifetime) error {
	s, err := parse[settings](readEnvironment())
	if err != nil {
		return err
	}
	catalog, err := workflows.New(s.Catalog, s.LogLevel.logger())
	if err != nil {
		return err
	}
	defer catalog.Close()

	findings := append([]check.Finding{s.tryEngine(life.running)}, check.Run(life.running, catalog.Platform, s.Catalog)...)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, finding := range findings {
		fmt.Fprintf(table, "%s\t%s\t%s\n", finding.Verdict, finding.Subject, strings.Join(strings.Fields(finding.Detail), " "))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	if slices.ContainsFunc(findings, func(finding check.Finding) bool { return finding.Verdict == check.Mismatch }) {
		return errors.New("some settings do not match their service")
	}
	return nil
}

// try connects without migrating.
func (d databaseSettings) try(ctx context.Context) check.Finding {
	variable, url := d.url()
	if url == "" {
		return check.Finding{Subject: variable, Verdict: check.Unset, Detail: "there is no URL"}
	}
	config, err := d.poolConfig()
	if err == nil {
		var conn *pgx.Conn
		if conn, err = pgx.ConnectConfig(ctx, config.ConnConfig); err == nil {
			err = conn.Close(ctx)
		}
	}
	return check.Judge(variable, err, "it accepts the connection")
}
