package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/check"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/settings"
)

type checkCommand struct {
	Replay   bool   `help:"Instead, rehearse the database's open runs with this binary's catalog, and fail if any would stall."`
	Requests string `placeholder:"FILE" help:"Try these captured starts and signals, in place of the Python service's runs. - is standard input."`
}

func (c checkCommand) Run(life lifetime) error {
	if c.Replay {
		return checkReplay(life.running)
	}
	s, err := settings.Parse[settings.Server](settings.ReadEnvironment())
	if err != nil {
		return err
	}
	built, err := workflows.New(s.Catalog, s.LogLevel.Logger())
	if err != nil {
		return err
	}
	defer built.Close()

	ctx, targets := life.running, s.Catalog.CheckTargets()
	var requests []check.Request
	var source []check.Finding
	if c.Requests == "" {
		requests, source = pastRequests(ctx, s.Database, built.Entries)
	} else if requests, err = capturedRequests(c.Requests); err != nil {
		return fmt.Errorf("--requests: %w", err)
	}
	ofRequests, names := check.TryRequests(built.Entries, built.Names, requests)
	ofSolr, fields := check.TrySolr(ctx, built.Platform.Solr, targets)
	findings := slices.Concat(
		[]check.Finding{tryEngine(ctx, s), adminTokens(s)}, check.Run(ctx, built.Platform, targets), built.CheckSettings(), ofSolr, source, ofRequests)

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, finding := range findings {
		fmt.Fprintf(table, "%s\t%s\t%s\n", finding.Verdict, finding.Subject, strings.Join(strings.Fields(finding.Detail), " "))
	}
	if err := errors.Join(table.Flush(), printNeeded(catalog.NamesSetting, names), printNeeded("DATALAYER_SOLR_FIELDS_FILE", fields)); err != nil {
		return err
	}
	if slices.ContainsFunc(findings, func(finding check.Finding) bool { return finding.Verdict == check.Mismatch }) {
		return errors.New("some settings or names do not match the platform")
	}
	return nil
}

// printNeeded prints the whole of the file that a setting should name, if it is not the one that it names now.
func printNeeded[F ~map[string]S, S any](setting string, file F) error {
	if file == nil {
		return nil
	}
	content, err := json.MarshalIndent(file, "", "  ")
	if err == nil {
		_, err = fmt.Printf("\n%s would need this. Review each line, and replace any %q:\n%s\n", setting, catalog.Undecided, content)
	}
	return err
}

func adminTokens(s settings.Server) check.Finding {
	finding := check.Finding{Subject: "DATALAYER_DURABLE_ADMIN_TOKENS", Verdict: check.OK, Detail: "IAM is asked about administrators' tokens"}
	if !s.AdminTokens {
		finding.Verdict, finding.Detail = check.Unset, "Datalayer's own CLI, which sends an administrator's token, gets 401"
	}
	return finding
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
