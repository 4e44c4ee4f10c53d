package features

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"

	"github.com/datalayer/datalayer-durable/durable"
)

const (
	// applied is an amount that the entity took, and answered is what a call was told. Its role is the amount.
	applied  kind = "applied"
	answered kind = "answered"

	depositsPerRound = 2
	// closing is the amount that ends the entity. A negative one is refused.
	closing = 0
)

var (
	entity = durable.Workflow[int, string]{Name: "Entity", Queue: Queue}
	// teller is a run that makes one call. Its role is its amount.
	teller  = durable.Workflow[int, string]{Name: "Teller", Queue: Queue}
	deposit = durable.Update[int, int]{Name: "deposit"}
	// amounts has a row for each of the callers, who call at once. An amount is also its idempotency key.
	amounts = [][]int{{1, 2, 4}, {8, -16, 32}, {64, 128}}
)

func keepSum(ctx durable.Context, sum int) (string, error) {
	for range depositsPerRound {
		call, err := deposit.Receive(ctx, durable.Forever)
		if err != nil {
			return "", err
		}
		if err := record(ctx, applied, strconv.Itoa(call.Request)); err != nil {
			return "", err
		}
		if call.Request < 0 {
			err = call.Refuse(ctx, errUnwanted)
		} else {
			sum += call.Request
			err = call.Reply(ctx, sum)
		}
		if err != nil || call.Request == closing {
			return strconv.Itoa(sum), err
		}
	}
	return "", entity.ContinueAsNew(sum)
}

func depositFromRun(ctx durable.Context, amount int) (string, error) {
	sum, err := deposit.CallFrom(ctx, sibling(ctx, "entity"), amount, durable.Forever, entity.OrStart(0))
	return done, record(ctx, answered, describe(strconv.Itoa(sum), err))
}

func playEntity(ctx context.Context, c *caller) {
	call := func(amount int) {
		key := strconv.Itoa(amount)
		c.insist(ctx, "depositing "+key, func(ctx context.Context) error {
			sum, err := deposit.Call(ctx, c.Client, c.uid("entity"), amount, durable.IdempotencyKey(key), entity.OrStart(0))
			if err == nil {
				c.note(answered, key, strconv.Itoa(sum))
			} else if errors.Is(err, errUnwanted) {
				c.note(answered, key, errUnwanted.Code)
			}
			return err
		}, errUnwanted)
	}
	var callers sync.WaitGroup
	for _, row := range amounts {
		// The repeats come in later rounds of the entity.
		callers.Go(func() {
			for _, amount := range slices.Concat(row, row) {
				call(amount)
			}
		})
	}
	for _, amount := range []int{256, -512} {
		callers.Go(func() {
			start(ctx, c, teller, strconv.Itoa(amount), amount)
			c.insist(ctx, "waiting for a teller", func(ctx context.Context) error { return c.Client.Wait(ctx, c.uid(strconv.Itoa(amount))) })
		})
	}
	callers.Wait()
	call(closing)
	c.await(ctx, "entity")
	// Even now a repeat gets its answer, and starts no run.
	for _, amount := range amounts[c.variant%len(amounts)] {
		call(amount)
	}
}

func checkEntity(c *checker) {
	sum, due := 0, map[string]string{}
	for _, key := range c.values(applied) {
		due[key] = errUnwanted.Code
		if amount, _ := strconv.Atoi(key); amount >= 0 {
			sum += amount
			due[key] = strconv.Itoa(sum)
		}
	}
	c.expect(notAppliedOnce, sorted(c.values(applied)), slices.Compact(sorted(c.roles(answered)))...)
	for _, f := range c.all(answered) {
		if f.Value != due[f.Role] {
			c.violate(wrongAnswer, "%s got %s, after %v", f.Role, f.Value, c.values(applied))
		}
	}
	c.expectEnding(strconv.Itoa(sum), "entity")
}
