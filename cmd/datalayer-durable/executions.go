package main

import (
	"context"
	"errors"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration"
)

// executionRun finds the run of an execution's current attempt.
func executionRun(executions *orchestration.Workflow, backend api.Backend) api.Lookup {
	return api.Lookup{
		Path: "/v1/executions/{id}/run", Query: []string{"account_uid"},
		Summary: "Describe the run of an execution's current attempt",
		Find: func(ctx context.Context, params map[string]string) (wire.Run, error) {
			uids, err := executions.RunUIDs(ctx, params["account_uid"], params["id"])
			if err != nil {
				return wire.Run{}, wire.ErrUnavailable.Withf("the execution could not be read: %v", err)
			}
			for _, uid := range uids {
				if run, err := backend.Describe(ctx, uid); !errors.Is(api.AsRefusal(err), wire.ErrNotFound) {
					return run, err
				}
			}
			return wire.Run{}, wire.ErrNotFound.Withf("the account has no such execution, or it has no run yet")
		},
	}
}
