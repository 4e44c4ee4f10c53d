package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/settings"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/backendrule"
	"github.com/datalayer/datalayer-durable/internal/wiring"
)

type consoleCommand struct {
	DatabaseURL string `name:"database-url" placeholder:"URL" help:"The program's database (default: DATALAYER_DURABLE_DATABASE_URL)."`
	Schema      string `placeholder:"NAME" help:"Its Config.Schema (default: DATALAYER_DURABLE_SCHEMA, or durable)."`
	Port        *int   `help:"The port, on loopback (default: DATALAYER_DURABLE_ADMIN_PORT, or 4407)."`
}

const consoleCallTimeout = 30 * time.Second

const consoleBanner = `
The console of the schema %[1]q is at %[2]s

While it runs, the other commands reach this schema too:

  %[3]s=%[4]s datalayer-durable list

`

func (c consoleCommand) Run(life lifetime) error {
	e := settings.ReadEnvironment()
	s, err := settings.ForConsole(e, c.DatabaseURL, c.Schema, c.Port)
	if err != nil {
		return err
	}
	log := s.LogLevel.Logger()
	client, err := openUnmigrated(life.running, s.Database, durable.Config{
		Schema: s.Database.Schema, Connections: s.Database.PoolSize, PollOnly: s.Database.PollOnly, CallTimeout: consoleCallTimeout, Logger: log,
	})
	if err != nil {
		return err
	}
	defer client.Stop(life.stopping)

	side, err := service{settings: s, environment: e, adminPortFlag: "--port"}.listenOnSidePorts(log)
	if err != nil {
		return err
	}
	defer side.close()
	if err := side.serve(anotherProgram{api.NewLibrary(client, nil)}, http.NotFoundHandler(), consoleCallTimeout, log); err != nil {
		return err
	}
	fmt.Printf(consoleBanner, s.Database.Schema, side.link(), settings.AdminPortVariable, strconv.Itoa(side.adminPort()))
	<-life.running.Done()
	return nil
}

// anotherProgram speaks for the program that owns the schema, and leaves this process out.
type anotherProgram struct{ *api.Library }

func (p anotherProgram) Operations(ctx context.Context) (wire.Operations, error) {
	o, err := p.Library.Operations(ctx)
	o.ApplicationVersion = strings.Join(o.WorkerVersions, ", ")
	o.Serving = slices.ContainsFunc(o.Executors, func(x wire.Executor) bool { return !x.Draining })
	o.Detail = backendrule.WithoutOwnState(o.Detail)
	return o, err
}

// openUnmigrated leaves the schema to the program that owns it.
func openUnmigrated(ctx context.Context, d settings.Database, config durable.Config) (*durable.Client, error) {
	pool, err := connect(ctx, d)
	if err != nil {
		return nil, err
	}
	defer pool.Close()
	return durable.Assemble(ctx, config, wiring.Parts{Pool: pool, NeverMigrate: true, IsConsole: true})
}
