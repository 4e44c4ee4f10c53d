package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

// A warm-up opens connections and prepares statements, with jobs of at most warmUpSize units.
const (
	warmUpWindow = 300 * time.Millisecond
	warmUpSize   = 2
)

type serviceOpener func(ctx context.Context, database string) (service, error)

// on makes a trial of a work.
func (w work) on(open serviceOpener) trial {
	return func(ctx context.Context, database string) (figures, error) {
		conn, err := pgx.Connect(ctx, database)
		if err != nil {
			return nil, err
		}
		defer func() { _ = conn.Close(ctx) }()
		if _, err := conn.Exec(ctx, createLedger); err != nil {
			return nil, err
		}
		s, err := open(ctx, database)
		if err != nil {
			return nil, err
		}
		defer s.close()
		return w.measure(ctx, s, conn)
	}
}

// unitTime names the figure that is the median job's time, divided by its units.
const unitTime = "p50 µs"

func (w work) measure(ctx context.Context, s service, conn *pgx.Conn) (figures, error) {
	warmUpJobs, err := w.repeat(ctx, s, min(w.size, warmUpSize), warmUpWindow)
	if err != nil {
		return nil, err
	}
	var walBefore string
	if err := conn.QueryRow(ctx, "SELECT pg_current_wal_insert_lsn()::text").Scan(&walBefore); err != nil {
		return nil, err
	}
	spent := startMeter()
	jobs, err := w.repeat(ctx, s, w.size, *window)
	if err != nil {
		return nil, err
	}
	units := len(jobs) * w.size
	result := spent().of(units)
	if w.callers == 1 {
		result[unitTime] = quantile(jobs, 0.5) / float64(w.size)
	}

	var wal, rows int
	if err := conn.QueryRow(ctx, "SELECT (pg_current_wal_insert_lsn() - $1::text::pg_lsn)::bigint, count(*) FROM ledger", walBefore).Scan(&wal, &rows); err != nil {
		return nil, err
	}
	if want := units + len(warmUpJobs)*min(w.size, warmUpSize); w.insertsRows && rows != want {
		return nil, fmt.Errorf("the ledger has %d rows, not %d", rows, want)
	}
	if _, ok := s.(postgresService); ok {
		result["WAL bytes"] = float64(wal) / float64(units)
	}
	return result, nil
}

// repeat has each caller do jobs until the window has passed, and one at least. It returns the microseconds of each.
func (w work) repeat(ctx context.Context, s service, size int, window time.Duration) (times []float64, err error) {
	var mu sync.Mutex
	var started atomic.Int64
	batch, end := rand.Text()[:6], time.Now().Add(window)
	err = inParallel(ctx, w.callers, w.callers, func(ctx context.Context, _ int) error {
		for more := true; more; more = time.Now().Before(end) {
			n, began := int(started.Add(1)), time.Now()
			if err := w.do(ctx, s, job{ID: batch + "-" + strconv.Itoa(n), Seed: n, Size: size}); err != nil {
				return err
			}
			took := time.Since(began)
			mu.Lock()
			times = append(times, float64(took.Microseconds()))
			mu.Unlock()
		}
		return nil
	})
	return times, err
}
