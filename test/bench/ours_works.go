package main

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/durable"
)

var (
	orderFlow  = durable.Workflow[order, order]{Name: "Order"}
	chatFlow   = durable.Workflow[job, job]{Name: "Chat"}
	streamFlow = durable.Workflow[job, job]{Name: "Tokens"}
	ledgerFlow = durable.Workflow[job, job]{Name: "Ledger"}
	chatTurn   = durable.Update[message, order]{Name: "turn"}
	tokens     = durable.Stream[token]{Name: "tokens"}
)

func workHandlers() []durable.Handler {
	return []durable.Handler{orderFlow.Handle(ourOrder), chatFlow.Handle(ourChat, chatTurn), streamFlow.Handle(ourStream), ledgerFlow.Handle(ourLedger)}
}

func ourOrder(ctx durable.Context, o order) (_ order, err error) {
	for i := 0; i < orderSteps && err == nil; i++ {
		o, err = durable.Step(ctx, "advance", func(context.Context) (order, error) { return o.advanced(), nil })
	}
	return o, err
}

func ourChat(ctx durable.Context, j job) (job, error) {
	for range j.Size {
		call, err := chatTurn.Receive(ctx, waiterTimeout)
		if err != nil {
			return job{}, err
		}
		reply, err := durable.Step(ctx, "answer", func(context.Context) (order, error) { return call.Request.reply(), nil })
		if err != nil {
			return job{}, err
		}
		if err := call.Reply(ctx, reply); err != nil {
			return job{}, err
		}
	}
	return j, nil
}

func ourStream(ctx durable.Context, j job) (job, error) {
	return durable.Step(ctx, "generate", func(ctx context.Context) (_ job, err error) {
		for i := 0; i < j.Size && err == nil; i++ {
			err = tokens.AppendInStep(ctx, j.token(i))
		}
		return j, err
	})
}

func ourLedger(ctx durable.Context, j job) (_ job, err error) {
	for i := 0; i < j.Size && err == nil; i++ {
		_, err = durable.TxStep(ctx, "insert", func(ctx context.Context, tx pgx.Tx) (entry, error) {
			e := j.entry(i)
			_, err := tx.Exec(ctx, insertEntry, e.ID, e.Cents)
			return e, err
		})
	}
	return j, err
}

// ourService is a client with no worker, and a worker in another process.
type ourService struct{ *fleet }

func openOurService(ctx context.Context, database string) (service, error) {
	f, err := startFleet(ctx, database, 1)
	return ourService{f}, err
}

// runWhile starts a run, calls meanwhile if there is one, and waits for the result.
func runWhile[T any](ctx context.Context, s ourService, flow durable.Workflow[T, T], uid string, input T, meanwhile func() error) (none T, _ error) {
	run, err := flow.Start(ctx, s.starter, uid, input)
	if err == nil && meanwhile != nil {
		err = meanwhile()
	}
	if err != nil {
		return none, err
	}
	return run.Result(ctx)
}

func (s ourService) order(ctx context.Context, o order) (order, error) {
	return runWhile(ctx, s, orderFlow, o.ID, o, nil)
}

func (s ourService) chat(ctx context.Context, j job, talk func(turn) error) (job, error) {
	return runWhile(ctx, s, chatFlow, j.ID, j, func() error {
		return talk(func(m message) (order, error) { return chatTurn.Call(ctx, s.starter, j.ID, m) })
	})
}

func (s ourService) stream(ctx context.Context, j job, seen func(token)) (job, error) {
	return runWhile(ctx, s, streamFlow, j.ID, j, func() error {
		for item, err := range tokens.Follow(ctx, s.starter, j.ID, 0) {
			if err != nil {
				return err
			}
			seen(item.Value)
		}
		return nil
	})
}

func (s ourService) transact(ctx context.Context, j job) (job, error) {
	return runWhile(ctx, s, ledgerFlow, j.ID, j, nil)
}
