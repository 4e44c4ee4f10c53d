package proxy_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/test/proxy"
)

func connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// start returns a proxy, and a direct connection to its server, which has a table named notes.
func start(t *testing.T) (*proxy.Proxy, *pgx.Conn) {
	t.Parallel()
	url := pgtest.Private(t, map[string]string{"fsync": "off"}).URL()
	p, err := proxy.Start(url)
	require.NoError(t, err)
	t.Cleanup(p.Close)
	direct := connect(t, url)
	_, err = direct.Exec(t.Context(), "CREATE TABLE notes (note text)")
	require.NoError(t, err)
	return p, direct
}

func notes(t *testing.T, conn *pgx.Conn) (all []string) {
	assert.NoError(t, conn.QueryRow(t.Context(), "SELECT array_agg(note ORDER BY note) FROM notes").Scan(&all))
	return all
}

const insert = "INSERT INTO notes VALUES ($1)"

func TestFaultsReachOnlyTheSelectedConnections(t *testing.T) {
	p, _ := start(t)
	listener, other := connect(t, p.URL()), connect(t, p.URL())
	_, err := listener.Exec(t.Context(), "LISTEN news")
	require.NoError(t, err)

	heal := p.BlackHole(proxy.Listening("news"))
	_, err = other.Exec(t.Context(), "NOTIFY news")
	require.NoError(t, err)
	brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err = listener.WaitForNotification(brief)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	heal()
	_, err = listener.WaitForNotification(t.Context())
	require.NoError(t, err, "what was held back arrives")

	assert.Equal(t, 1, p.Cut(proxy.Listening("news")))
	assert.Error(t, listener.Ping(t.Context()))
	assert.NoError(t, other.Ping(t.Context()))
}

func TestOnlyTheReplyToAMatchingCommitIsDropped(t *testing.T) {
	p, direct := start(t)
	ctx, conn := t.Context(), connect(t, p.URL())
	dropped := p.DropCommitReply(proxy.Executes("INSERT", "marked"))
	write := func(note string) pgx.Tx {
		tx, err := conn.Begin(ctx)
		require.NoError(t, err)
		_, err = tx.Exec(ctx, insert, note)
		require.NoError(t, err)
		return tx
	}
	require.NoError(t, write("plain").Commit(ctx))
	require.NoError(t, write("marked, undone").Rollback(ctx))
	require.Error(t, write("marked").Commit(ctx))
	<-dropped
	assert.Equal(t, []string{"marked", "plain"}, notes(t, direct))
}

func TestAStalledWriteHasNotCommitted(t *testing.T) {
	p, direct := start(t)
	seen := make(chan []string, 1)
	p.Stall(proxy.Executes("INSERT", ""), func() { seen <- notes(t, direct) })
	_, err := connect(t, p.URL()).Exec(t.Context(), insert, "late")
	require.NoError(t, err)
	assert.Empty(t, <-seen)
	assert.Equal(t, []string{"late"}, notes(t, direct))
}

func TestADistantProxyDelaysEachReplyAndKeepsItWhole(t *testing.T) {
	t.Parallel()
	const roundTrip = 100 * time.Millisecond
	p, err := proxy.StartDistant(pgtest.Private(t, map[string]string{"fsync": "off"}).URL(), roundTrip)
	require.NoError(t, err)
	t.Cleanup(p.Close)
	conn := connect(t, p.URL())

	began := time.Now()
	require.NoError(t, conn.Ping(t.Context()))
	assert.GreaterOrEqual(t, time.Since(began), roundTrip)

	var text string
	require.NoError(t, conn.QueryRow(t.Context(), "SELECT repeat('abc', 100000)").Scan(&text))
	assert.Equal(t, strings.Repeat("abc", 100000), text)
}
