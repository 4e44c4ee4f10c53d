package library

import (
	"context"
	"errors"
	"time"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/catalog/runner/service"
	"github.com/datalayer/datalayer-durable/durable"
)

// Delete waits for the CleanUp of a terminated run, which reads the run and holds its arguments. The two go together.
func (e engine) Delete(ctx context.Context, req api.RunRequest) error {
	run, err := summaryOf(ctx, e.client, req.UID)
	if err != nil {
		return err
	}
	if run.Workflow == cleanUp.Name {
		return e.deleteCleanUp(ctx, run.UID)
	}
	uid := derivedUID(cleanUpPrefix, run.UID, run.CreatedAt)
	itsCleanUp, err := summaryOf(ctx, e.client, uid)
	switch missing := errors.Is(err, durable.ErrNotFound); {
	case err != nil && !missing:
		return err
	case !run.Status.Ended():
	case missing && terminated(run) && e.host.entry(run.Workflow) != nil && time.Since(run.UpdatedAt) < service.TerminationsLookBack,
		!missing && !itsCleanUp.Status.Ended():
		return service.ErrCleaningUp
	}
	if err := e.client.Delete(ctx, run.UID); err != nil {
		return err
	}
	return unlessOver(e.client.Delete(ctx, uid))
}

// deleteCleanUp refuses while the run is there, which would otherwise be cleaned up again.
func (e engine) deleteCleanUp(ctx context.Context, uid string) error {
	served, err := servedBy(ctx, e.client, uid)
	if err != nil {
		return err
	}
	if served != "" {
		return durable.ErrConflict.Withf("it is the clean-up of %q, and is deleted with that run", served)
	}
	return e.client.Delete(ctx, uid)
}
