package main

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/catalog/runner/library"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/settings"
	"github.com/datalayer/datalayer-durable/durable"
)

// engine executes the catalog.
type engine struct {
	backend api.Backend
	// drain hands the runs over and leaves the backend answering; stop closes it. Ending ctx hurries either.
	drain, stop func(ctx context.Context)
}

func openEngine(ctx context.Context, p settings.Plan, database settings.Database, catalog *workflows.Catalog) (engine, error) {
	if p.Engine == settings.EngineTemporal {
		return openTemporal(p, catalog.Entries)
	}
	config, log := p.Library, p.Library.Logger
	host := library.New(catalog.Entries, log)
	var names []string
	for _, entry := range catalog.Entries {
		names = append(names, entry.Name)
	}
	if err := p.KeepRuns.Apply(&config, names); err != nil {
		return engine{}, err
	}
	host.Configure(&config)

	var client *durable.Client
	var err error
	if p.Engine == settings.EngineNone {
		log.Warn("the engine none keeps nothing: every run is lost with this process")
		config.Connections = 0
		client, err = durable.NewInMemory(ctx, config)
	} else {
		client, err = openClient(ctx, database, config)
	}
	if err != nil {
		return engine{}, err
	}
	logQueues(p)
	if !config.Hold {
		go host.Watch(ctx, client)
	}
	drain := func(ctx context.Context) {
		host.HandOver()
		client.Drain(ctx)
	}
	return engine{backend: host.Backend(client), drain: drain, stop: client.Stop}, nil
}

func logQueues(p settings.Plan) {
	config, log := p.Library, p.Library.Logger
	if config.Hold {
		log.Warn("holding: this process polls no queue and recovers no run", "engine", p.Engine)
	} else {
		names := slices.Sorted(maps.Keys(config.Queues))
		slots := make([]int, len(names))
		for i, name := range names {
			slots[i] = config.Queues[name].Slots
		}
		log.Info("polling", "engine", p.Engine, "queues", strings.Join(names, ","), "slots", slots)
	}
}
