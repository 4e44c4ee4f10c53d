package main

import (
	"context"
	"fmt"
)

// service is a system as its callers see it. Each call starts a run and waits for its result.
type service interface {
	// order advances an order in each of orderSteps steps.
	order(ctx context.Context, o order) (order, error)
	// chat opens a conversation, and gives talk the means to take its turns.
	chat(ctx context.Context, j job, talk func(say turn) error) (job, error)
	close()
}

type turn func(message) (order, error)

// postgresService is a service that keeps its runs in PostgreSQL, and has streams and transactional steps.
type postgresService interface {
	service
	// stream has one step append the job's tokens one by one, and follows them.
	stream(ctx context.Context, j job, seen func(token)) (job, error)
	// transact inserts each of the job's entries in a transactional step.
	transact(ctx context.Context, j job) (job, error)
}

// work is what each of so many callers does again and again.
type work struct {
	name, unit string
	callers    int
	// size is the number of units in one job.
	size int
	// do does one job and checks its results.
	do func(ctx context.Context, s service, j job) error
	// postgresOnly works need a postgresService.
	postgresOnly bool
	// insertsRows works leave a row in the ledger for each unit.
	insertsRows bool
	// converses is true of chats, which DBOS can answer in two ways.
	converses bool
}

func works() []work {
	return []work{
		{name: "orders", unit: "runs", callers: 256, size: 1, do: placeOrder(10)},
		{name: "order", unit: "runs", callers: 1, size: 1, do: placeOrder(10)},
		{name: "large", unit: "runs", callers: 8, size: 1, do: placeOrder(2500)},
		{name: "chats", unit: "turns", callers: 128, size: 25, do: converse, converses: true},
		{name: "chat", unit: "turns", callers: 1, size: 25, do: converse, converses: true},
		{name: "streams", unit: "tokens", callers: 64, size: 500, do: followStream, postgresOnly: true},
		{name: "stream", unit: "tokens", callers: 1, size: 500, do: followStream, postgresOnly: true},
		{name: "tx", unit: "steps", callers: 64, size: txSteps, do: transact, postgresOnly: true, insertsRows: true},
	}
}

func workComparisons() (all []comparison) {
	for _, w := range works() {
		if all = append(all, w.comparison()); w.callers == 1 {
			all = append(all, w.distantComparison())
		}
	}
	return all
}

func (w work) comparison() comparison {
	c := comparison{name: w.name, unit: w.unit + " a second", sides: append([]side{{"ours", w.on(openOurService)}}, w.dbosSides(w.on)...)}
	switch {
	case w.postgresOnly:
		c.leftOut = "Restate, which has neither streams nor transactional steps"
	case !restateInstalled():
		c.leftOut = "Restate, since " + restateProgram + " is not on PATH"
	default:
		c.sides = append(c.sides, side{"Restate", w.on(openRestateService)})
	}
	return c
}

// dbosSides has a side for each way in which DBOS can do the work.
func (w work) dbosSides(on func(serviceOpener) trial) []side {
	if w.converses {
		return []side{{"DBOS, replies as events", on(openDBOSService)}, {"DBOS, replies streamed", on(openDBOSStreamedReplies)}}
	}
	return []side{{"DBOS", on(openDBOSService)}}
}

func placeOrder(lines int) func(context.Context, service, job) error {
	return func(ctx context.Context, s service, j job) error {
		placed := order{ID: j.ID, Lines: linesFor(j.Seed, lines)}
		got, err := s.order(ctx, placed)
		if placed.Stage = orderSteps; err == nil && !got.equal(placed) {
			return fmt.Errorf("the order %s came back wrong: %s at stage %d, with %d lines", j.ID, got.ID, got.Stage, len(got.Lines))
		}
		return err
	}
}

func converse(ctx context.Context, s service, j job) error {
	return j.check(s.chat(ctx, j, func(say turn) error {
		for i := range j.Size {
			reply, err := say(j.message(i))
			if err != nil {
				return err
			}
			if !reply.equal(j.message(i).reply()) {
				return fmt.Errorf("turn %d of %s got a wrong reply", i, j.ID)
			}
		}
		return nil
	}))
}

func followStream(ctx context.Context, s service, j job) error {
	seen, right := 0, 0
	err := j.check(s.(postgresService).stream(ctx, j, func(t token) {
		if t == j.token(seen) {
			right++
		}
		seen++
	}))
	if err == nil && (seen != j.Size || right != j.Size) {
		return fmt.Errorf("the stream of %s had %d tokens, %d of them right, and not %d", j.ID, seen, right, j.Size)
	}
	return err
}

func transact(ctx context.Context, s service, j job) error {
	return j.check(s.(postgresService).transact(ctx, j))
}

func (j job) check(result job, err error) error {
	if err == nil && result != j {
		return fmt.Errorf("a run's result is %+v, not %+v", result, j)
	}
	return err
}
