package main

import (
	"cmp"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal"
	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/settings"
)

// openTemporal gives the workers' settings the meaning that they have on the other engines.
func openTemporal(p settings.Plan, entries []*catalog.Entry) (engine, error) {
	shared := p.Library
	config := temporal.Config{
		Settings: p.Temporal, Entries: entries, Queues: map[string]int{}, Logger: shared.Logger,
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
	logQueues(p)
	return engine{backend: opened.Backend(), drain: opened.Drain, stop: opened.Stop}, nil
}
