package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
)

const peerResultPoll = time.Millisecond

// peer is DBOS. Without a queue, it runs each workflow at once in the process that starts it.
type peer struct {
	ctx    dbos.Context
	queue  dbos.Queue
	source *dbos.DataSource
}

func peerSteps(ctx dbos.Context, n int) (sum int, err error) {
	defer bodiesDone.Add(1)
	for i := 1; i <= n && err == nil; i++ {
		sum, err = dbos.RunAsStep(ctx, func(context.Context) (int, error) { return sum + i, nil })
	}
	return sum, err
}

func peerWaiter(ctx dbos.Context, _ int) (int, error) {
	waitersBegun.Add(1)
	return dbos.Recv[int](ctx, wake.Name, waiterTimeout)
}

func (p *peer) fanOut(ctx dbos.Context, n int) (sum int, err error) {
	children := make([]dbos.WorkflowHandle[int], n)
	for i := range children {
		if children[i], err = dbos.RunWorkflow(ctx, peerSteps, 1, p.options()...); err != nil {
			return 0, err
		}
	}
	for _, child := range children {
		result, err := child.GetResult(dbos.WithHandlePollingInterval(peerResultPoll))
		if err != nil {
			return 0, err
		}
		sum += result
	}
	return sum, nil
}

// openPeer gives DBOS a queue that it polls so often, or none if that is zero.
func openPeer(queuePoll time.Duration) opener {
	return func(ctx context.Context, database string) (system, error) {
		return launchPeer(ctx, database, queuePoll)
	}
}

func launchPeer(ctx context.Context, database string, queuePoll time.Duration) (*peer, error) {
	pool, err := openPool(ctx, database, *peerPool)
	if err != nil {
		return nil, err
	}
	p := &peer{}
	if p.ctx, err = dbos.NewContext(ctx, dbos.Config{AppName: "bench", SystemDBPool: pool, Logger: slog.New(slog.DiscardHandler)}); err != nil {
		return nil, err
	}
	// Given its own pool, DBOS commits a transaction and its record together.
	if p.source, err = dbos.NewDataSource(p.ctx, pool); err != nil {
		return nil, err
	}
	dbos.RegisterWorkflow(p.ctx, peerSteps)
	dbos.RegisterWorkflow(p.ctx, peerWaiter)
	dbos.RegisterWorkflow(p.ctx, p.fanOut)
	dbos.RegisterWorkflow(p.ctx, dbosOrder)
	dbos.RegisterWorkflow(p.ctx, dbosEventChat)
	dbos.RegisterWorkflow(p.ctx, dbosStreamChat)
	dbos.RegisterWorkflow(p.ctx, dbosStream)
	dbos.RegisterWorkflow(p.ctx, p.ledger)
	if queuePoll > 0 {
		p.queue, err = dbos.RegisterQueue(p.ctx, "default", dbos.WithWorkerConcurrency(slots), dbos.WithQueueBasePollingInterval(queuePoll))
		if err != nil {
			return nil, err
		}
	}
	return p, dbos.Launch(p.ctx)
}

func (p *peer) options() []dbos.WorkflowOption {
	if p.queue == nil {
		return nil
	}
	return []dbos.WorkflowOption{dbos.WithQueue(p.queue)}
}

func (p *peer) start(workflow dbos.Workflow[int, int], uid string, n int) (result, error) {
	handle, err := dbos.RunWorkflow(p.ctx, workflow, n, append(p.options(), dbos.WithWorkflowID(uid))...)
	return func(context.Context) (int, error) {
		return handle.GetResult(dbos.WithHandlePollingInterval(peerResultPoll))
	}, err
}

func (p *peer) startSteps(_ context.Context, uid string, n int) (result, error) {
	return p.start(peerSteps, uid, n)
}

func (p *peer) startWaiter(_ context.Context, uid string) (result, error) {
	return p.start(peerWaiter, uid, 0)
}

func (p *peer) startFanOut(_ context.Context, uid string, n int) (result, error) {
	return p.start(p.fanOut, uid, n)
}

func (p *peer) signal(_ context.Context, uid string, value int) error {
	return dbos.Send(p.ctx, uid, value, wake.Name)
}

func (p *peer) anyOpen(context.Context) (bool, error) {
	open, err := dbos.ListWorkflows(p.ctx, dbos.WithFilterStatus(dbos.WorkflowStatusEnqueued, dbos.WorkflowStatusPending), dbos.WithFilterLimit(1))
	return len(open) > 0, err
}

// close leaves it to the process's exit: DBOS would first write to each waiting workflow.
func (*peer) close() {}
