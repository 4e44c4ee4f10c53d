// Package growth counts what a job costs, in rows, replays, round trips or bytes, at one size and at ten times that.
package growth

import (
	"context"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var (
	flow  = durable.Workflow[int, int]{Name: "Flow"}
	child = durable.Workflow[int, int]{Name: "Child"}
	ping  = durable.Signal[int]{Name: "ping"}
)

func double(_ durable.Context, n int) (int, error) { return 2 * n, nil }

func receivePing(ctx durable.Context, _ int) (int, error) { return ping.Receive(ctx, durable.Forever) }

// atBothSizes measures a job, each time on a schema of its own.
func atBothSizes[T any](t *testing.T, size int, measure func(r *rig.Rig, size int) T) (small, large T) {
	t.Parallel()
	var both sync.WaitGroup
	both.Go(func() { t.Run("small", func(t *testing.T) { small = measure(rig.Postgres(t), size) }) })
	both.Go(func() { t.Run("large", func(t *testing.T) { large = measure(rig.Postgres(t), 10*size) }) })
	both.Wait()
	t.Logf("at %d: %+v; at %d: %+v", size, small, 10*size, large)
	return small, large
}

// exec runs SQL in which "@." stands for the rig's schema.
func exec(r *rig.Rig, statement string, args ...any) {
	r.T.Helper()
	_, err := r.Pool.Exec(r.Ctx, strings.ReplaceAll(statement, "@.", r.Schema+"."), args...)
	require.NoError(r.T, err)
}

// rowsTouched stops the nodes, and counts the rows of a table that have been read or updated.
func rowsTouched(r *rig.Rig, table string, nodes ...*rig.Node) (rows int) {
	for _, node := range nodes {
		node.Stop(r.Ctx)
	}
	r.Pool.Reset()
	// A connection reports its counts at the latest just after it has closed.
	for last := -1; rows != last || rows == 0; time.Sleep(200 * time.Millisecond) {
		last = rows
		require.NoError(r.T, r.Pool.QueryRow(r.Ctx, `SELECT seq_tup_read + n_tup_upd + (SELECT sum(idx_tup_read)::bigint FROM pg_stat_user_indexes AS i WHERE i.relid = t.relid)
			FROM pg_stat_user_tables AS t WHERE schemaname = $1 AND relname = $2`, r.Schema, table).Scan(&rows))
	}
	return rows
}

// traffic is what has passed between a node and the database.
type traffic struct{ roundTrips, sent, received int64 }

// meter counts a node's traffic.
type meter struct{ roundTrips, sent, received atomic.Int64 }

// metered is the option that has a node's traffic counted.
func metered(r *rig.Rig) (*meter, rig.Option) {
	m, config := &meter{}, r.Pool.Config()
	dial := config.ConnConfig.DialFunc
	config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		return meteredConn{conn, m}, err
	}
	pool, err := pgxpool.NewWithConfig(r.Ctx, config)
	require.NoError(r.T, err)
	r.T.Cleanup(pool.Close)
	return m, rig.Through(pool)
}

func (m *meter) during(work func()) traffic {
	before := traffic{m.roundTrips.Load(), m.sent.Load(), m.received.Load()}
	work()
	return traffic{m.roundTrips.Load() - before.roundTrips, m.sent.Load() - before.sent, m.received.Load() - before.received}
}

// whileIdle measures two polls' worth of traffic.
func (m *meter) whileIdle() traffic { return m.during(func() { time.Sleep(2 * time.Second) }) }

type meteredConn struct {
	net.Conn
	meter *meter
}

func (c meteredConn) Write(data []byte) (int, error) {
	c.meter.roundTrips.Add(1)
	c.meter.sent.Add(int64(len(data)))
	return c.Conn.Write(data)
}

func (c meteredConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	c.meter.received.Add(int64(n))
	return n, err
}
