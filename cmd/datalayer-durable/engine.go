package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/catalog/runner/library"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/durable"
)

const (
	enginePostgres = "postgres"
	engineNone     = "none"
	// engineDBOS is the name that existing charts, and the gateway, have for enginePostgres.
	engineDBOS = "dbos"
)

// engine executes the catalog.
type engine struct {
	backend api.Backend
	// drain hands the runs over and leaves the backend answering; stop closes it. Ending ctx hurries either.
	drain, stop func(ctx context.Context)
}

// engine names the engine that the settings choose, and checks the settings that only it reads.
func (s settings) engine() (string, error) {
	_, url := s.Database.url()
	switch name := fold(s.Engine); {
	case name == engineNone:
		return engineNone, nil
	case name == engineTemporal:
		return engineTemporal, s.Temporal.Validate()
	case name == "" && url == "":
		return "", errors.New("no engine is chosen: set DATALAYER_DURABLE_DATABASE_URL to a PostgreSQL URL, " +
			"or DATALAYER_DURABLE_ENGINE=none to keep nothing, or run `datalayer-durable dev`, which brings its own PostgreSQL")
	case name == "" || name == enginePostgres || name == engineDBOS:
		_, err := s.Database.poolConfig()
		return enginePostgres, err
	default:
		return "", fmt.Errorf("DATALAYER_DURABLE_ENGINE is %q, and must be postgres (or dbos, which means the same), temporal or none", s.Engine)
	}
}

func gatewayName(engine string) string {
	if engine == enginePostgres {
		return engineDBOS
	}
	return engine
}

func openEngine(ctx context.Context, p plan, database databaseSettings, catalog *workflows.Catalog) (engine, error) {
	if p.engine == engineTemporal {
		return openTemporal(p, catalog.Entries)
	}
	config, log := p.library, p.library.Logger
	host := library.New(catalog.Entries, log)
	config.Workflows = host.Handlers()

	var client *durable.Client
	var err error
	if p.engine == engineNone {
		log.Warn("the engine none keeps nothing: every run is lost with this process")
		config.Connections = 0
		client, err = durable.NewInMemory(ctx, config)
	} else {
		client, err = database.client(ctx, config)
	}
	if err != nil {
		return engine{}, err
	}
	p.logQueues()
	return engine{backend: host.Backend(client), drain: client.Drain, stop: client.Stop}, nil
}

func (p plan) logQueues() {
	config, log := p.library, p.library.Logger
	if config.Hold {
		log.Warn("holding: this process polls no queue and recovers no run", "engine", p.engine)
	} else {
		names := slices.Sorted(maps.Keys(config.Queues))
		slots := make([]int, len(names))
		for i, name := range names {
			slots[i] = config.Queues[name].Slots
		}
		log.Info("polling", "engine", p.engine, "queues", strings.Join(names, ","), "slots", slots)
	}
}

// client closes its pool at once: only transactional steps would use it, and the catalog has none.
func (d databaseSettings) client(ctx context.Context, config durable.Config) (*durable.Client, error) {
	pool, err := d.open(ctx)
	if err != nil {
		return nil, err
	}
	defer pool.Close()
	if err := d.checkDBOS(ctx, pool.Config().ConnConfig, config.Logger); err != nil {
		return nil, err
	}
	return durable.New(ctx, pool, config)
}
