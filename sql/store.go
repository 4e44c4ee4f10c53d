// Package sql is the PostgreSQL store: its migrations, its queries, and the code that sends them.
// The library's SQL is in this package's .sql files, from which sqlc generates internal/db, but for the searches that internal/search composes.
package sql

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"log/slog"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/outage"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
	"github.com/datalayer/datalayer-durable/sql/internal/noticetext"
	"github.com/datalayer/datalayer-durable/sql/internal/search"
)

// MinConnections is the smallest pool: two connections for runs, and one that lists and other searches may take.
const MinConnections = 3

// Options configure a [Store].
type Options struct {
	Schema string
	// Executor is the ID of this process's worker, if it has one.
	Executor    string
	Connections int
	// Timeout bounds connecting, and any query that has no deadline of its own.
	Timeout time.Duration
	// IdleTimeout is how long the server lets one of our transactions sit idle.
	IdleTimeout time.Duration
	// PollOnly has Listen do nothing.
	PollOnly bool
	Logger   *slog.Logger
}

// Store keeps runs in one schema of a PostgreSQL database. It has connections of its own, so that
// no user code can starve it.
type Store struct {
	schema *schema
	pool   *pgxpool.Pool
	// beats is the heartbeat's connection.
	beats *pgxpool.Pool
	// searches keeps questions that may be slow from taking the connections that runs need. lookups does so
	// for the short reads of one run, which steps and signals wait for, and so must not wait for a search.
	searches, lookups *semaphore.Weighted
	timeout           time.Duration
	idleTimeout       string
	// beginStep opens a transactional step's transaction.
	beginStep string
	pollOnly  bool
	// origin marks this process's notices, which it has no need to hear.
	origin  string
	outages *outage.Log
	// unindexed is set if the schema has yet to get the indexes of a search.
	unindexed atomic.Bool
	// database is where the pool led when that was last asked.
	database atomic.Pointer[db.IdentifyDatabaseRow]
}

// Open returns a store that connects as config says. The schema must have been migrated.
func Open(ctx context.Context, config *pgxpool.Config, options Options) (*Store, error) {
	schema, err := newSchema(options.Schema)
	if err != nil {
		return nil, err
	}
	s := &Store{
		schema: schema, searches: semaphore.NewWeighted(int64(options.Connections - MinConnections + 1)),
		lookups: semaphore.NewWeighted(int64(options.Connections / 2)),
		timeout: options.Timeout, idleTimeout: strconv.FormatInt(options.IdleTimeout.Milliseconds(), 10),
		pollOnly: options.PollOnly, origin: rand.Text()[:noticetext.OriginLength], outages: outage.NewLog(options.Logger),
	}
	config = ownConfig(config, options.Connections, options.Timeout)
	if options.Executor != "" {
		name := schema.workerPrefix() + options.Executor
		config.ConnConfig.RuntimeParams["application_name"], s.beginStep = name, beginNamed(name)
	}
	if s.pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config); err != nil {
		return nil, err
	}
	if s.beats, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), ownConfig(config, 1, options.Timeout)); err != nil {
		s.pool.Close()
		return nil, err
	}
	return s, nil
}

// Close closes the connections. It gives up waiting for them when ctx ends.
func (s *Store) Close(ctx context.Context) {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		s.beats.Close()
		s.pool.Close()
	}()
	select {
	case <-closed:
	case <-ctx.Done():
	}
}

// ownConfig keeps how a user's pool connects, and replaces how it behaves.
func ownConfig(users *pgxpool.Config, connections int, timeout time.Duration) *pgxpool.Config {
	config := users.Copy()
	config.MaxConns, config.MinConns, config.MinIdleConns = int32(connections), 0, 0
	config.PingTimeout, config.ConnConfig.ConnectTimeout = timeout, timeout
	config.ConnConfig.Tracer = deadlines{timeout}
	if config.ConnConfig.DefaultQueryExecMode != pgx.QueryExecModeCacheStatement {
		// This mode, too, leaves nothing prepared on a pooler's connections.
		config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
		config.ConnConfig.DescriptionCacheCapacity = max(config.ConnConfig.DescriptionCacheCapacity, 128)
	}
	return config
}

// deadlines bounds the queries that come without a deadline, which on a connection that has gone silent would never return.
type deadlines struct{ timeout time.Duration }

type cancelKey struct{}

func (d deadlines) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	if _, bounded := ctx.Deadline(); bounded || d.timeout == 0 {
		return ctx
	}
	ctx, cancel := context.WithTimeout(ctx, d.timeout)
	return context.WithValue(ctx, cancelKey{}, cancel)
}

func (deadlines) TraceQueryEnd(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryEndData) {
	if cancel, ok := ctx.Value(cancelKey{}).(context.CancelFunc); ok {
		cancel()
	}
}

// schema is the configured name for what the .sql files call durable.
type schema struct {
	name    string
	queries sync.Map
}

// River puts the name, unquoted, in a channel's, which leaves it 46 bytes.
var schemaName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,45}$`)

func newSchema(name string) (*schema, error) {
	if !schemaName.MatchString(name) || strings.HasPrefix(name, "pg_") {
		return nil, durabletype.ErrInvalid.Withf("the schema %q must be up to 46 lower-case letters, digits and _, and start with neither a digit nor pg_", name)
	}
	return &schema{name: name}, nil
}

func (s *schema) qualify(query string) string {
	if known, ok := s.queries.Load(query); ok {
		return known.(string)
	}
	qualified := strings.ReplaceAll(query, "durable.", pgx.Identifier{s.name}.Sanitize()+".")
	if !strings.HasPrefix(query, search.Heading) { // Searches come in too many forms to keep.
		s.queries.Store(query, qualified)
	}
	return qualified
}

// workerPrefix starts the application_name of the schema's workers. With an ID it fits in 63 bytes.
func (s *schema) workerPrefix() string {
	sum := sha256.Sum256([]byte(s.name))
	return "durable:" + hex.EncodeToString(sum[:8]) + ":"
}
