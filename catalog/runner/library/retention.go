package library

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/catalog/runner/service"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/async"
)

// sweepsPerTidy is how many sweeps pass between two searches for what retention has left behind.
const sweepsPerTidy = 60

// configureRetention notes how soon a run may be deleted, and keeps a CleanUp from going too long before its run.
func (h *Host) configureRetention(config *durable.Config) {
	h.leastKept = cmp.Or(config.Retention, durable.Forever)
	for _, rule := range config.RetentionRules {
		h.leastKept = min(h.leastKept, rule.Keep)
	}
	if h.leastKept != durable.Forever {
		// While its run is there, a CleanUp must outlast the search for terminated runs, or another would be started.
		keep := max(cmp.Or(config.Retention, durable.Forever), service.TerminationsLookBack+time.Hour)
		config.RetentionRules = append(slices.Clip(config.RetentionRules), durable.RetentionRule{Workflow: cleanUp.Name, Keep: keep})
	}
}

// followRetention deletes each CleanUp and StallNotice once retention has deleted the run that it served, until ctx ends.
func (h *Host) followRetention(ctx context.Context, client *durable.Client) {
	// A search reads each one whose run is kept, so a long one is followed by a rest of so many times its length.
	const restFactor = 50
	for h.leastKept != durable.Forever && ctx.Err() == nil {
		began := time.Now()
		err := errors.Join(h.deleteLeftBehind(ctx, client, cleanUp.Name), h.deleteLeftBehind(ctx, client, stallNotice.Name))
		if err != nil && ctx.Err() == nil {
			h.log.Warn("the clean-ups and stall notices of deleted runs can't be deleted yet", "error", err)
		}
		async.Sleep(ctx, max(sweepsPerTidy*h.SweepEvery, restFactor*time.Since(began)))
	}
}

func (h *Host) deleteLeftBehind(ctx context.Context, client *durable.Client, workflow string) (failed error) {
	for helper, err := range allRuns(ctx, client, durable.Filter{Workflow: workflow, EndedBefore: time.Now().Add(-h.leastKept)}) {
		if err != nil {
			return err
		}
		served, err := servedBy(ctx, client, helper.UID)
		if err == nil && served == "" {
			err = client.Delete(ctx, helper.UID)
		}
		failed = cmp.Or(failed, unlessOver(err))
	}
	return failed
}

// servedBy returns the uid of the run that a CleanUp or a StallNotice is for, or "" if that run has been deleted.
func servedBy(ctx context.Context, client *durable.Client, uid string) (string, error) {
	helper, err := client.Describe(ctx, uid)
	var of subject
	if err == nil {
		err = json.Unmarshal(helper.Input, &of)
	}
	if err != nil {
		return "", err
	}
	run, err := summaryOf(ctx, client, of.UID)
	// A later run may have taken the uid.
	if err != nil || run.CreatedAt.After(helper.CreatedAt) {
		return "", unlessOver(err)
	}
	return run.UID, nil
}
