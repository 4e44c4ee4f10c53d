package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/check"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal"
)

const engineTemporal = "temporal"

// openTemporal gives the workers' settings the meaning that they have on the other engines.
func openTemporal(p plan, entries []*catalog.Entry) (engine, error) {
	shared := p.library
	config := temporal.Config{
		Settings: p.temporal, Entries: entries, Queues: map[string]int{}, Logger: shared.Logger,
		Name: shared.Name, Version: cmp.Or(shared.Version, version()),
		CallTimeout: shared.CallTimeout, DeadAfter: shared.DeadAfter, StepGrace: shared.StepGrace, AtMostOnceGrace: shared.AtMostOnceGrace,
	}
	if !shared.Hold {
		for name, queue := range shared.Queues {
			config.Queues[name] = queue.Slots
		}
	}
	opened, err := temporal.New(config)
	if err != nil {
		return engine{}, err
	}
	p.logQueues()
	return engine{backend: opened.Backend(), drain: opened.Drain, stop: opened.Stop}, nil
}

// tryEngine tries Temporal if it is the engine, and the database otherwise.
func (s settings) tryEngine(ctx context.Context) check.Finding {
	if fold(s.Engine) != engineTemporal {
		return s.Database.try(ctx)
	}
	opened, err := temporal.New(temporal.Config{Settings: s.Temporal, Logger: s.LogLevel.logger()})
	if err == nil {
		defer opened.Stop(ctx)
		if cluster := opened.Backend().Health(ctx).Database; !cluster.Ready {
			err = errors.New(cluster.Detail)
		}
	}
	return check.Judge("DATALAYER_TEMPORAL_ADDRESS", err, "it has the namespace")
}
