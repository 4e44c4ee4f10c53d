package main

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/test/proxy"
)

const (
	proxyRole = "proxy"
	pingTime  = "ping µs"
)

func (w work) distantComparison() comparison {
	far := func(open serviceOpener) trial { return w.through(*distance, open) }
	return comparison{
		name: w.name + "-distant", unit: fmt.Sprintf("%s a second, with the database %s away", w.unit, *distance), once: true,
		sides: append([]side{{"ours", w.countRoundTrips}}, w.dbosSides(far)...), leftOut: "Restate, which uses no database",
	}
}

func serveAsProxy(_ context.Context, database string, serve func(string) error) error {
	// A connection that sleeps out its delay in the kernel holds one of the scheduler's processors, and others mustn't wait for it.
	runtime.GOMAXPROCS(64)
	p, err := proxy.StartDistant(database, *distance)
	if err != nil {
		return err
	}
	defer p.Close()
	return serve(p.URL())
}

// through is a trial with the database behind a proxy that adds so much to each round trip.
func (w work) through(delay time.Duration, open serviceOpener) trial {
	return func(ctx context.Context, database string) (figures, error) {
		distant, stop, err := startHelper(ctx, proxyRole, database, "-distance", delay.String())
		if err != nil {
			return nil, err
		}
		defer stop()
		ping, err := medianPing(ctx, distant)
		if err != nil {
			return nil, err
		}
		result, err := w.on(open)(ctx, distant)
		if err == nil {
			result[pingTime] = ping
		}
		return result, err
	}
}

// countRoundTrips is our distant trial. It divides the time that distance adds to a unit by what it adds to a ping.
func (w work) countRoundTrips(ctx context.Context, database string) (figures, error) {
	near, err := w.through(0, openOurService)(ctx, database)
	if err != nil {
		return nil, err
	}
	far, err := w.through(*distance, openOurService)(ctx, database)
	if err == nil {
		far["round trips"] = (far[unitTime] - near[unitTime]) / (far[pingTime] - near[pingTime])
	}
	return far, err
}

func medianPing(ctx context.Context, database string) (microseconds float64, err error) {
	conn, err := pgx.Connect(ctx, database)
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.Close(ctx) }()
	took, err := medianMilliseconds(51, func() error { return conn.Ping(ctx) })
	return took * 1000, err
}
