package main

import (
	"context"
	"errors"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
)

// dbosService runs each workflow at once in the caller's process, which is DBOS's best case.
type dbosService struct{ *peer }

func openDBOSService(ctx context.Context, database string) (service, error) {
	p, err := launchPeer(ctx, database, 0)
	return dbosService{p}, err
}

func dbosOrder(ctx dbos.Context, o order) (_ order, err error) {
	for i := 0; i < orderSteps && err == nil; i++ {
		o, err = dbos.RunAsStep(ctx, func(context.Context) (order, error) { return o.advanced(), nil })
	}
	return o, err
}

// dbosStream closes its stream, or its follower would have to poll for the workflow's end.
func dbosStream(ctx dbos.Context, j job) (job, error) {
	result, err := dbos.RunAsStep(ctx, func(ctx context.Context) (_ job, err error) {
		for i := 0; i < j.Size && err == nil; i++ {
			err = dbos.WriteStream(ctx.(dbos.Context), tokens.Name, j.token(i))
		}
		return j, err
	})
	return result, errors.Join(err, dbos.CloseStream(ctx, tokens.Name))
}

func (p *peer) ledger(ctx dbos.Context, j job) (_ job, err error) {
	for i := 0; i < j.Size && err == nil; i++ {
		_, err = dbos.RunAsTransaction(ctx, p.source, func(ctx context.Context, tx dbos.Tx) (entry, error) {
			e := j.entry(i)
			_, err := tx.Exec(ctx, insertEntry, e.ID, e.Cents)
			return e, err
		})
	}
	return j, err
}

// dbosRunWhile is runWhile for DBOS.
func dbosRunWhile[T any](s dbosService, workflow dbos.Workflow[T, T], uid string, input T, meanwhile func() error) (none T, _ error) {
	handle, err := dbos.RunWorkflow(s.ctx, workflow, input, dbos.WithWorkflowID(uid))
	if err == nil && meanwhile != nil {
		err = meanwhile()
	}
	if err != nil {
		return none, err
	}
	return handle.GetResult()
}

func (s dbosService) order(_ context.Context, o order) (order, error) {
	return dbosRunWhile(s, dbosOrder, o.ID, o, nil)
}

func (s dbosService) stream(_ context.Context, j job, seen func(token)) (job, error) {
	return dbosRunWhile(s, dbosStream, j.ID, j, func() error {
		items, err := dbos.ReadStreamAsync[token](s.ctx, j.ID, tokens.Name)
		if err != nil {
			return err
		}
		for item := range items {
			if item.Err != nil || item.Closed {
				return item.Err
			}
			seen(item.Value)
		}
		return nil
	})
}

func (s dbosService) transact(_ context.Context, j job) (job, error) {
	return dbosRunWhile(s, s.ledger, j.ID, j, nil)
}
