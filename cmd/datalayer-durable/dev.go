package main

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/settings"
	"github.com/datalayer/datalayer-durable/internal/localpg"
)

type devCommand struct {
	DataDir    string `type:"path" default:".datalayer-durable" help:"Where the database and the keys are kept between starts."`
	Port       *int   `help:"The API's port (default: DATALAYER_DURABLE_PORT, or 4406)."`
	JupyterURL string `name:"jupyter-url" placeholder:"URL" help:"A Jupyter server to run notebook cells on, such as http://localhost:8888/?token=..."`
}

const devBanner = `
Datalayer Durable is running, with its data in %[1]s.

The console is at %[4]s

In another terminal:

  export DURABLE=%[2]s KEY=%[3]s

  # Start an approval. It waits for a decision, however often this server is stopped or killed.
  curl -s -H "X-API-Key: $KEY" $DURABLE/v1/workflows -d '{"workflow": "ApprovalWorkflow", "task_uid": "demo", "arguments": {"tool": "deploy"}}'

  # Decide it, and read the result.
  curl -s -H "X-API-Key: $KEY" $DURABLE/v1/workflows/demo/signal -d '{"name": "input", "payload": {"approved": true}}'
  curl -s -H "X-API-Key: $KEY" "$DURABLE/v1/workflows/demo?wait=10"

`

func (c devCommand) Run(life lifetime) error {
	e := settings.ReadEnvironment().ForDev(c.Port, c.JupyterURL)
	s, err := settings.Parse[settings.Server](e)
	if err != nil {
		return err
	}
	if ip := net.ParseIP(s.Bind); s.Bind != "localhost" && !ip.IsLoopback() {
		return fmt.Errorf("DATALAYER_DURABLE_BIND is %q, and dev listens on loopback only: unset it, or use serve", s.Bind)
	}
	database, err := localpg.Start(life.running, localpg.Config{Dir: filepath.Join(c.DataDir, "postgres")})
	if err != nil {
		return err
	}
	s.Engine, s.Database = settings.EnginePostgres, settings.Database{URL: database.URL(), Schema: s.Database.Schema, PoolSize: s.Database.PoolSize}
	return errors.Join(c.serve(life, s, e), database.Close())
}

func (c devCommand) serve(life lifetime, s settings.Server, e settings.Environment) error {
	key, err := localpg.Secret(filepath.Join(c.DataDir, "api-key"))
	if err != nil {
		return err
	}
	// It is kept, so that the console stays signed in through a restart.
	adminToken, err := localpg.Secret(filepath.Join(c.DataDir, "admin-token"))
	if err != nil {
		return err
	}
	return service{
		settings: s, environment: e, adminToken: adminToken,
		keys: api.Keys{{Caller: api.Caller{Name: "dev", Scopes: api.AllScopes()}, Secrets: func() string { return key }}},
		serving: func(address net.Addr, consoleLink string) {
			fmt.Printf(devBanner, c.DataDir, "http://"+address.String()+wire.Prefix, key, consoleLink)
		},
	}.run(life)
}
