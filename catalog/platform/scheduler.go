package platform

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// Scheduler takes the outcome of a scheduled notebook run.
type Scheduler struct{ rest.Service }

// ScheduleOutcome is how a scheduled run ended.
type ScheduleOutcome struct {
	Success          bool            `json:"success"`
	Result           string          `json:"result"`
	ExecutedNotebook json.RawMessage `json:"executed_notebook,omitempty"`
	Error            string          `json:"error,omitempty"`
}

// Report hands over the outcome, as the schedule's owner. The scheduler stores it once however often it is sent.
func (s Scheduler) Report(ctx context.Context, as rest.Auth, runUID string, outcome ScheduleOutcome) error {
	return s.Do(ctx, rest.Request{
		Method: http.MethodPost, Path: rest.Path("/schedules/runs/%s/outcome", runUID), JSON: outcome, As: as, Repeatable: true,
	}, nil)
}
