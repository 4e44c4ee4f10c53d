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

	"github.com/datalayer/datalayer-durable/catalog/platform/check"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/settings"
)

type checkCommand struct {
	Replay bool `help:"Instead, rehearse the database's open runs with this binary's catalog, and fail if any would stall."`
}

func (c checkCommand) Run(life lifetime) error {
	if c.Replay {
		return checkReplay(life.running)
	}
	s, err := settings.Parse[settings.Server](settings.ReadEnvironment())
	if err != nil {
		return err
	}
	catalog, err := workflows.New(s.Catalog, s.LogLevel.Logger())
	if err != nil {
		return err
	}
	defer catalog.Close()

	findings := append([]check.Finding{tryEngine(life.running, s)}, check.Run(life.running, catalog.Platform, s.Catalog.CheckTargets())...)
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

// tryEngine tries Temporal if it is the engine, and the database otherwise.
func tryEngine(ctx context.Context, s settings.Server) check.Finding {
	if !s.OnTemporal() {
		return tryDatabase(ctx, s.Database)
	}
	opened, err := temporal.New(temporal.Config{Settings: s.Temporal, Logger: s.LogLevel.Logger()})
	if err == nil {
		defer opened.Stop(ctx)
		if cluster := opened.Backend().Health(ctx).Database; !cluster.Ready {
			err = errors.New(cluster.Detail)
		}
	}
	return check.Judge("DATALAYER_TEMPORAL_ADDRESS", err, "it has the namespace")
}

// tryDatabase connects without migrating.
func tryDatabase(ctx context.Context, d settings.Database) check.Finding {
	variable, url := d.Source()
	if url == "" {
		return check.Finding{Subject: variable, Verdict: check.Unset, Detail: "there is no URL"}
	}
	config, err := d.PoolConfig()
	if err == nil {
		var conn *pgx.Conn
		if conn, err = pgx.ConnectConfig(ctx, config.ConnConfig); err == nil {
			err = conn.Close(ctx)
		}
	}
	return check.Judge(variable, err, "it accepts the connection")
}
