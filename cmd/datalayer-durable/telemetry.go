package main

import (
	"cmp"
	"context"
	"log/slog"
	"os"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/durable/durableotel"
	"github.com/datalayer/datalayer-durable/internal/telemetry"
	"github.com/datalayer/datalayer-durable/internal/telemetry/export"
)

func (s service) startTelemetry(ctx context.Context, local *slog.Logger) (*export.Telemetry, error) {
	host, _ := os.Hostname()
	return export.Start(ctx, export.Config{
		Environment: export.Environment(s.environment), Logger: local, Instance: cmp.Or(s.settings.ExecutorID, host),
		Version: cmp.Or(s.settings.Version, s.settings.DBOSVersion, version()),
	})
}

// measure begins the instruments that no run would.
func measure(backend api.Backend, entries []*catalog.Entry) (stop func(), err error) {
	for _, entry := range entries {
		durableotel.Global().Declare(entry.Name)
	}
	return telemetry.WatchLevels(func(ctx context.Context) (telemetry.Levels, error) {
		operations, err := backend.Operations(ctx)
		if err != nil {
			return telemetry.Levels{}, err
		}
		levels := telemetry.Levels{Backlog: map[string]int64{}, Stalled: map[string]int64{}}
		for _, queue := range operations.Queues {
			levels.Backlog[queue.Name] = queue.Backlog
		}
		for _, entry := range entries {
			levels.Stalled[entry.Name] = 0 // So that a repair shows as a fall, and not as a gap.
		}
		for workflow, runs := range operations.Stalled {
			levels.Stalled[workflow] = int64(runs)
		}
		return levels, nil
	})
}
