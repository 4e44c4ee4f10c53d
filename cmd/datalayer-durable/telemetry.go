package main

import (
	"cmp"
	"context"
	"log/slog"
	"os"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/catalog"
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
		telemetry.Declare(entry.Name)
	}
	return telemetry.WatchBacklog(func(ctx context.Context) (map[string]int64, error) {
		operations, err := backend.Operations(ctx)
		backlogs := map[string]int64{}
		for _, queue := range operations.Queues {
			backlogs[queue.Name] = queue.Backlog
		}
		return backlogs, err
	})
}
