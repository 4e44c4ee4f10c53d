package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/durable"
)

var (
	busyFlow  = durable.Workflow[time.Duration, int]{Name: "Busy"}
	alarmFlow = durable.Workflow[time.Time, time.Duration]{Name: "Alarm"}
	log       = durable.Stream[int]{Name: "log"}
)

// growths are workflows that do n of something and return n, with the smaller n to try.
var growths = []struct {
	name string
	n    int
	body func(ctx durable.Context, n int) (int, error)
}{
	{"steps", 2000, repeat(idleStep)},
	{"waits", 1000, repeat(func(ctx durable.Context) error { return durable.Sleep(ctx, time.Millisecond) })},
	{"tx-steps", 500, repeat(func(ctx durable.Context) error {
		_, err := durable.TxStep(ctx, "step", func(ctx context.Context, tx pgx.Tx) (one int, err error) {
			err = tx.QueryRow(ctx, "SELECT 1").Scan(&one)
			return one, err
		})
		return err
	})},
	{"sql-steps", 500, repeat(func(ctx durable.Context) error {
		return durable.SQLDo(ctx, "step", func(ctx context.Context, tx *sql.Tx) error { return errOf(tx.ExecContext(ctx, "SELECT 1")) })
	})},
	{"labels", 300, repeat(func(ctx durable.Context) error {
		return ctx.SetLabels(map[string]string{"at": strconv.Itoa(ctx.HistoryLength())})
	})},
	{"calls", 300, func(ctx durable.Context, n int) (int, error) {
		return repeat(func(ctx durable.Context) error {
			return errOf(count.CallFrom(ctx, "counter", 1, waiterTimeout, counterFlow.OrStart(n)))
		})(ctx, n)
	}},
	{"cancels", 300, repeat(func(ctx durable.Context) error {
		sleeper := durable.Go(ctx, "sleeper", func(ctx durable.Context) (int, error) { return 0, durable.Sleep(ctx, time.Hour) })
		if err := sleeper.Cancel(ctx); err != nil {
			return err
		}
		if err := errOf(sleeper.Wait(ctx)); !errors.Is(err, durable.ErrCancelled) {
			return fmt.Errorf("a cancelled branch ended with %w", err)
		}
		return nil
	})},
	{"stream", 500, repeat(func(ctx durable.Context) error { return log.Append(ctx, 1) })},
	{"children", 2000, fanOut},
	{"branches", 2000, func(ctx durable.Context, n int) (int, error) {
		results, err := durable.Map(ctx, "all", make([]int, n), n, func(ctx durable.Context, _ int) (int, error) {
			return 0, durable.Sleep(ctx, time.Millisecond)
		})
		return len(results), err
	}},
	{"payload", 1_000_000, func(ctx durable.Context, n int) (int, error) {
		var text strings.Builder
		for random := ctx.Random(); text.Len() < n; {
			text.WriteString(strconv.FormatUint(random.Uint64(), 36))
		}
		stored, err := durable.Step(ctx, "step", func(context.Context) (string, error) { return text.String()[:n], nil })
		return len(stored), err
	}},
}

func idleStep(ctx durable.Context) error {
	return durable.Do(ctx, "step", func(context.Context) error { return nil })
}

func repeat(one func(durable.Context) error) func(durable.Context, int) (int, error) {
	return func(ctx durable.Context, n int) (int, error) {
		for range n {
			if err := one(ctx); err != nil {
				return 0, err
			}
		}
		return n, nil
	}
}

func featureHandlers() []durable.Handler {
	handlers := []durable.Handler{
		echoFlow.Handle(echo),
		parrotFlow.Handle(parrot, question),
		busyFlow.Handle(func(ctx durable.Context, d time.Duration) (int, error) {
			return 0, durable.Do(ctx, "busy", func(context.Context) error { time.Sleep(d); return nil })
		}),
		alarmFlow.Handle(func(ctx durable.Context, at time.Time) (time.Duration, error) {
			if _, err := durable.Race(ctx, "alarm", durable.At(at)); err != nil {
				return 0, err
			}
			return durable.Step(ctx, "lateness", func(context.Context) (time.Duration, error) { return time.Since(at), nil })
		}),
	}
	for _, growth := range growths {
		handlers = append(handlers, durable.Workflow[int, int]{Name: growth.name}.Handle(growth.body))
	}
	return handlers
}

// tenfold times n of something, and ten times that.
func tenfold(name string, n int, do func(ctx context.Context, o *ours, n int) error) comparison {
	sized := func(n int) side {
		return side{strconv.Itoa(n), withOurs(func(ctx context.Context, o *ours) (figures, error) {
			if err := warmUp(ctx, o); err != nil {
				return nil, err
			}
			began := time.Now()
			err := do(ctx, o, n)
			return figures{"": milliseconds(time.Since(began))}, err
		})}
	}
	return comparison{name: "tenfold-" + name, unit: "ms; the ratio is what ten times the work costs", sides: []side{sized(10 * n), sized(n)}}
}

func featureComparisons() (all []comparison) {
	for _, growth := range growths {
		all = append(all, tenfold(growth.name, growth.n, func(ctx context.Context, o *ours, n int) error {
			r, err := o.start(ctx, durable.Workflow[int, int]{Name: growth.name}, "run", n)
			if err != nil {
				return err
			}
			return r.check(ctx, n)
		}))
	}
	for _, crowd := range crowds {
		all = append(all, tenfold(crowd.name, crowd.n, crowd.do))
	}

	using := func(name string, adjust func(*durable.Config) error, options ...durable.Option) comparison {
		open := func(ctx context.Context, database string) (system, error) {
			config := workerConfig()
			if err := adjust(&config); err != nil {
				return nil, err
			}
			o, err := openWith(ctx, database, config)
			if err == nil {
				o.options = options
			}
			return o, err
		}
		return comparison{name: "runs-" + name, unit: "3-step runs a second", sides: []side{
			{"with " + name, on(open, measureRuns)}, {"without", on(openOurs, measureRuns)},
		}}
	}
	limited := func(limits durable.Limits) func(*durable.Config) error {
		return func(c *durable.Config) error {
			c.Queues["default"] = durable.Queue{Slots: slots, Limits: limits}
			return nil
		}
	}
	return append(all,
		using("limit", limited(durable.Limits{Concurrency: slots, Rate: 1_000_000, Period: time.Second})),
		using("key-limit", limited(durable.Limits{PerKey: slots}), durable.Key("tenant")),
		using("deadline", limited(durable.Limits{}), durable.Timeout(time.Hour)),
		using("labels", limited(durable.Limits{}), durable.Labels(map[string]string{"customer": "acme", "region": "north"})),
		using("carried", limited(durable.Limits{}), durable.Carried[string]{Name: "tenant"}.As("acme")),
		using("codec", func(c *durable.Config) (err error) { c.Codec, err = durable.NewAESCodec(make([]byte, 32)); return err }),
	)
}
