package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
)

// selfComparisons have the library as their own peer: the same work, in easier conditions.
func selfComparisons() []comparison {
	const runs = "3-step runs a second"
	baseline := side{"empty database", on(openOurs, measureRuns)}
	all := []comparison{
		{name: "loaded", unit: runs, once: true, sides: []side{{"2,000,000 runs stored", withOurs(measureLoaded)}, baseline}},
		{name: "old-snapshot", unit: "ms from start to result through River, at p50", lowerIsBetter: true, once: true, sides: []side{
			{"vacuum held back", measureChurn(true)}, {"vacuum free", measureChurn(false)},
		}},
		{name: "soak", unit: "last tenth's rate over the first's", once: true, sides: []side{{"ours", measureSoak}}},
		{name: "http", unit: "starts a second", sides: []side{{"over HTTP", measureStarts(true)}, {"in the library", measureStarts(false)}}},
		{name: "latency-remote", unit: "ms at p50", lowerIsBetter: true, sides: []side{
			{"from another process", on(openFleet(1), measureLatency)}, {"in the worker", on(openOurs, measureLatency)},
		}},
		{name: "timers", unit: "ms late at p99", lowerIsBetter: true, sides: []side{
			{"beside a saturated queue", measureTimers(true)}, {"alone", measureTimers(false)},
		}},
		{name: "idle", unit: "% of a core, on eight queues", once: true, sides: []side{{"ours", measureIdle}}},
		{name: "replay-check", unit: "seconds", lowerIsBetter: true, once: true, sides: []side{{"ours", measureReplayCheck}}},
	}
	for _, workers := range []int{1, 2, 4} {
		name := "-workers-" + strconv.Itoa(workers)
		all = append(all,
			comparison{name: "runs" + name, unit: runs, sides: []side{{"ours", on(openFleet(workers), measureRuns)}}},
			comparison{name: "steps" + name, unit: "steps a second", sides: []side{{"ours", on(openFleet(workers), measureSteps(slots, 100))}}})
	}
	all = slices.Concat(all, featureComparisons(), callComparisons())
	for i := range all {
		all[i].extra = true
	}
	return all
}

func withOurs(measure func(context.Context, *ours) (figures, error)) func(context.Context, string) (figures, error) {
	return on(openOurs, func(ctx context.Context, s system) (figures, error) { return measure(ctx, s.(*ours)) })
}

func measureLoaded(ctx context.Context, o *ours) (figures, error) {
	for _, statement := range []string{
		`INSERT INTO durable.run (id, uid, status, wake_at, epoch, created_at, updated_at, inbox, priority, held, spared,
			workflow, queue, key, route, executor, version, parent_uid, started_by, labels, detail, input)
		SELECT lpad(to_hex(n), 32, '0')::uuid, md5(n::text), (ARRAY['completed', 'waiting'])[n % 2 + 1],
			CASE WHEN n % 2 = 1 THEN now() + '1 day' END, 2, at, at, 0, 0, false, false, 'Steps', 'default', '', '', '', 'v1', '', '', '', '', '3'
		FROM generate_series(1, 2000000) AS n, LATERAL (SELECT now() - (2000000 - n) * interval '1 second' AS at) AS at`,
		`INSERT INTO durable.journal SELECT id, now(), 0, seq, seq - 1, 0, '', 'step', 'add', 'done', '1', '' FROM durable.run, generate_series(1, 3) AS seq`,
		"VACUUM ANALYZE", "CHECKPOINT",
	} {
		if _, err := o.pool.Exec(ctx, statement); err != nil {
			return nil, err
		}
	}
	result, err := measureRuns(ctx, o)
	if err != nil {
		return nil, err
	}
	const stored = "c4ca4238a0b923820dcc509a6f75849b" // The first of them.
	list := func(filter durable.Filter) func() error {
		return func() error { _, err := o.worker.List(ctx, filter); return err }
	}
	for name, call := range map[string]func() error{
		"describe ms":    func() error { _, err := o.worker.Describe(ctx, stored); return err },
		"operations ms":  func() error { _, err := o.worker.Operations(ctx); return err },
		"list ms":        list(durable.Filter{}),
		"list by uid ms": list(durable.Filter{UID: stored}),
		"list ended ms":  list(durable.Filter{Statuses: []durable.Status{durable.Completed}}),
	} {
		if result[name], err = medianMilliseconds(21, call); err != nil {
			return nil, err
		}
	}
	return result, nil
}

// measureChurn sends runs through River for a minute, then times single ones.
func measureChurn(holdVacuum bool) func(context.Context, string) (figures, error) {
	return on(openRemote, func(ctx context.Context, s system) (figures, error) {
		if holdVacuum {
			tx, err := s.(*ours).pool.Begin(ctx)
			if err != nil {
				return nil, err
			}
			defer tx.Rollback(ctx)
			if _, err := tx.Exec(ctx, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT FROM pg_class LIMIT 1"); err != nil {
				return nil, err
			}
		}
		churned := 0
		for began := time.Now(); time.Since(began) < time.Minute; churned += 2000 {
			if _, _, err := timeRuns(ctx, s, 2000, 0, time.Hour); err != nil {
				return nil, err
			}
		}
		result, err := measureLatency(ctx, s)
		if err == nil {
			result["runs before"] = float64(churned)
		}
		return result, err
	})
}

// measureSoak starts half its runs in the worker and half through River.
func measureSoak(ctx context.Context, database string) (figures, error) {
	return on(openRemote, func(ctx context.Context, s system) (figures, error) {
		remote := s.(*ours)
		local := &ours{worker: remote.worker, starter: remote.worker}
		var rates, memory []float64
		var jobTable float64
		for range 10 {
			runs, spent := 0, time.Duration(0)
			for began := time.Now(); time.Since(began) < *soakFor/10; {
				for _, starter := range []system{local, remote} {
					n, batch, err := timeRuns(ctx, starter, 5000, 3, time.Hour)
					if runs, spent = runs+n, spent+batch.took; err != nil {
						return nil, err
					}
				}
				var size float64
				if err := remote.pool.QueryRow(ctx, "SELECT pg_total_relation_size('durable.river_job') / 1e6").Scan(&size); err != nil {
					return nil, err
				}
				jobTable = max(jobTable, size)
			}
			resident, err := residentMB()
			if err != nil {
				return nil, err
			}
			rates, memory = append(rates, float64(runs)/spent.Seconds()), append(memory, resident)
		}
		return figures{
			"": rates[9] / rates[0], "first runs/s": rates[0], "last runs/s": rates[9],
			"first MB": memory[0], "last MB": memory[9], "largest job table MB": jobTable,
		}, nil
	})(ctx, database)
}

// measureStarts times starts alone, on a client with no worker. The HTTP client shares the server's cores.
func measureStarts(overHTTP bool) func(context.Context, string) (figures, error) {
	return func(ctx context.Context, database string) (figures, error) {
		o, err := openWith(ctx, database, durable.Config{})
		if err != nil {
			return nil, err
		}
		defer o.close()
		start := func(ctx context.Context, uid string) error { _, err := o.startSteps(ctx, uid, 3); return err }
		if overHTTP {
			var stop func()
			if start, stop, err = serveHTTP(o.starter); err != nil {
				return nil, err
			}
			defer stop()
		}
		const starts = 50_000
		began := time.Now()
		err = inParallel(ctx, starters, starts, func(ctx context.Context, i int) error { return start(ctx, "run-"+strconv.Itoa(i)) })
		return figures{"": starts / time.Since(began).Seconds()}, err
	}
}

func serveHTTP(client *durable.Client) (start func(ctx context.Context, uid string) error, stop func(), err error) {
	server, key, err := newServer(client)
	if err != nil {
		return nil, nil, err
	}
	// An http.Client costs nearly as much as the server, whose cores it would share.
	connections := make(chan *bufio.ReadWriter, starters)
	for range starters {
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			return nil, nil, err
		}
		connections <- bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn))
	}
	return func(_ context.Context, uid string) error {
		conn := <-connections
		defer func() { connections <- conn }()
		body := `{"workflow":"Steps","task_uid":"` + uid + `","arguments":3}`
		_, _ = fmt.Fprintf(conn, "POST %s/v1/workflows HTTP/1.1\r\nHost: bench\r\n%s: %s\r\nContent-Length: %d\r\n\r\n%s",
			wire.Prefix, api.KeyHeader, key, len(body), body)
		if err := conn.Flush(); err != nil {
			return err
		}
		response, err := http.ReadResponse(conn.Reader, nil)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if err == nil && (response.StatusCode != http.StatusOK || !bytes.Contains(answer, []byte(uid))) {
			return fmt.Errorf("a start answered %d: %s", response.StatusCode, answer)
		}
		return err
	}, server.Close, nil
}

// measureTimers has 1,000 runs sleep until times spread over five seconds, and reports how late they go on.
func measureTimers(saturate bool) func(context.Context, string) (figures, error) {
	return func(ctx context.Context, database string) (figures, error) {
		config := workerConfig()
		config.Queues["other"] = durable.Queue{Slots: 16}
		o, err := openWith(ctx, database, config)
		if err != nil {
			return nil, err
		}
		defer o.close()
		if saturate {
			err = inParallel(ctx, starters, 50_000, func(ctx context.Context, _ int) error {
				_, err := busyFlow.Start(ctx, o.worker, "", 10*time.Millisecond, durable.OnQueue("other"))
				return err
			})
		}
		const sleepers = 1000
		var mu sync.Mutex
		var late []float64
		first := time.Now().Add(2 * time.Second)
		if err == nil {
			err = inParallel(ctx, sleepers, sleepers, func(ctx context.Context, i int) error {
				run, err := alarmFlow.Start(ctx, o.worker, "", first.Add(time.Duration(i)*5*time.Millisecond))
				if err != nil {
					return err
				}
				lateness, err := run.Result(ctx)
				mu.Lock()
				defer mu.Unlock()
				late = append(late, milliseconds(lateness))
				return err
			})
		}
		if err != nil {
			return nil, err
		}
		return figures{"": quantile(late, 0.99), "p50": quantile(late, 0.5)}, nil
	}
}

func measureIdle(ctx context.Context, database string) (figures, error) {
	config := workerConfig()
	for i := range 7 {
		config.Queues["queue-"+strconv.Itoa(i)] = durable.Queue{}
	}
	o, err := openWith(ctx, database, config)
	if err != nil {
		return nil, err
	}
	defer o.close()
	cpu := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	time.Sleep(2 * time.Second)
	const watched = 30 * time.Second
	before := cpu()
	time.Sleep(watched)
	return figures{"": 100 * float64(cpu()-before) / float64(watched)}, nil
}
