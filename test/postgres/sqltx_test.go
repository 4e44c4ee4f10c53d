package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	gormpg "gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/recovery"
	"github.com/datalayer/datalayer-durable/test/rig"
)

var errChangedMind = errors.New("changed my mind")

// sqlDB connects as a pool does, with connections of its own.
func sqlDB(r *rig.Rig, like *pgxpool.Pool) *sql.DB {
	db := stdlib.OpenDB(*like.Config().ConnConfig)
	r.T.Cleanup(func() { _ = db.Close() })
	return db
}

func beginSQL(r *rig.Rig, db *sql.DB) *sql.Tx {
	tx, err := db.BeginTx(r.Ctx, nil)
	require.NoError(r.T, err)
	r.T.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

func withEntries(t *testing.T) *rig.Rig {
	r := parallel(t)
	r.Client()
	exec(r, "CREATE TABLE @.entries (n integer)")
	return r
}

type entry struct{ N int }

// library adds an entry in the ways that the manual shows.
type library struct {
	// inOwnTx then calls fn in the same transaction, and commits unless that fails.
	inOwnTx func(n int, fn func(*sql.Tx) error) error
	inStep  func(ctx context.Context, tx *sql.Tx, n int) error
}

func withSqlx(r *rig.Rig) library {
	db, insert := sqlx.NewDb(sqlDB(r, r.Pool), "pgx"), "INSERT INTO "+r.Schema+".entries VALUES (:n) RETURNING n"
	return library{
		inOwnTx: func(n int, fn func(*sql.Tx) error) error {
			tx := db.MustBegin()
			defer func() { _ = tx.Rollback() }()
			_, err := tx.NamedExec(insert, entry{n})
			if err := errors.Join(err, fn(tx.Tx)); err != nil {
				return err
			}
			return tx.Commit()
		},
		inStep: func(ctx context.Context, tx *sql.Tx, n int) error {
			query, args, err := db.BindNamed(insert, entry{n})
			return errors.Join(err, (&sqlx.Tx{Tx: tx, Mapper: db.Mapper}).GetContext(ctx, &entry{}, query, args...))
		},
	}
}

func withGORM(r *rig.Rig, prepare bool) library {
	db, err := gorm.Open(gormpg.New(gormpg.Config{Conn: sqlDB(r, r.Pool)}), &gorm.Config{Logger: logger.Discard, PrepareStmt: prepare})
	require.NoError(r.T, err)
	add := func(tx *gorm.DB, n int) error { return tx.Table(r.Schema + ".entries").Create(&entry{n}).Error }
	return library{
		inOwnTx: func(n int, fn func(*sql.Tx) error) error {
			return db.Transaction(func(tx *gorm.DB) error {
				if prepare {
					return errors.Join(add(tx, n), fn(tx.Statement.ConnPool.(*gorm.PreparedStmtTX).Tx.(*sql.Tx)))
				}
				return errors.Join(add(tx, n), fn(tx.Statement.ConnPool.(*sql.Tx)))
			})
		},
		inStep: func(ctx context.Context, tx *sql.Tx, n int) error {
			orm := db.WithContext(ctx)
			orm.Statement.ConnPool = tx
			_ = orm.Transaction(func(nested *gorm.DB) error { return errors.Join(add(nested, -1), errChangedMind) })
			return add(orm, n)
		},
	}
}

func eachLibrary(t *testing.T, test func(*testing.T, *rig.Rig, library)) {
	t.Parallel()
	for name, open := range map[string]func(*rig.Rig) library{
		"sqlx":          withSqlx,
		"GORM":          func(r *rig.Rig) library { return withGORM(r, false) },
		"GORM prepared": func(r *rig.Rig) library { return withGORM(r, true) },
	} {
		t.Run(name, func(t *testing.T) {
			r := withEntries(t)
			test(t, r, open(r))
		})
	}
}

func TestSQLTxCallsCountOnlyIfTheirTransactionCommits(t *testing.T) {
	eachLibrary(t, func(t *testing.T, r *rig.Rig, lib library) {
		r.Worker(flow.Handle(receivePing))
		cancelled := rig.Start(r, flow, "cancelled", 0)
		all := func(n int, outcome error) error {
			return lib.inOwnTx(n, func(sqlTx *sql.Tx) error {
				tx := durable.SQLTx(sqlTx)
				run, err := flow.StartTx(r.Ctx, r.Client(), tx, "started", 0)
				require.NoError(t, err)
				assert.False(t, run.Existed)
				assert.ErrorIs(t, ping.SendTx(r.Ctx, r.Client(), tx, "nobody", n), durable.ErrNotFound)
				require.NoError(t, ping.SendTx(r.Ctx, r.Client(), tx, "started", n))
				require.NoError(t, r.Client().CancelTx(r.Ctx, tx, "cancelled", fmt.Sprint("reason ", n)))
				return outcome
			})
		}
		require.ErrorIs(t, all(1, errChangedMind), errChangedMind)
		require.NoError(t, all(2, nil))
		assert.Equal(t, 2, rig.Result(r, flow.Run(r.Client(), "started")))
		assert.Equal(t, "reason 2", rig.Failure(r, cancelled, durable.ErrCancelled).Message)
		assert.Equal(t, 1, count(r, "@.entries"))
	})
}

func TestASQLStepWritesOnceThroughFailuresAndACrash(t *testing.T) {
	eachLibrary(t, func(t *testing.T, r *rig.Rig, lib library) {
		var tally rig.Tally
		gate := rig.NewGate()
		handler := flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			return durable.SQLStep(ctx, "add", func(ctx context.Context, tx *sql.Tx) (int, error) {
				call := tally.Add("add")
				assert.NoError(t, lib.inStep(ctx, tx, call))
				assert.NoError(t, ping.SendTx(ctx, durable.StepClient(ctx), durable.SQLTx(tx), "listener", call))
				switch call {
				case 1:
					return 0, errChangedMind
				case 2:
					return 0, gate.Pass(ctx)
				}
				return call, nil
			}, durable.Retry(durable.RetryPolicy{Attempts: 2, Delay: time.Millisecond}))
		})
		rig.Start(r, child, "listener", 0)
		worker, run := r.Worker(handler), rig.Start(r, flow, "", 0)
		rig.Await(r, gate.Entered)
		worker.Crash()
		r.Worker(handler)
		assert.Equal(t, 3, rig.Result(r, run))
		assert.Equal(t, []int{1, 1}, []int{count(r, "@.entries"), count(r, "@.entries WHERE n = 3")})
		assert.Len(t, r.Describe("listener").Signals, 1)
	})
}

func TestASQLStepIsJudgedLikeATxStep(t *testing.T) {
	r := withEntries(t)
	var tally rig.Tally
	kept := make(chan *sql.Tx, 1)
	trying := durable.Workflow[string, int]{Name: "Trying"}
	r.Worker(trying.Handle(func(ctx durable.Context, how string) (int, error) {
		return 0, durable.SQLDo(ctx, "step", func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, "INSERT INTO "+r.Schema+".entries VALUES (1)")
			if tally.Add(how) > 1 && how != "always killed" || err != nil {
				return err
			}
			switch how {
			case "commit":
				return tx.Commit()
			case "rollback":
				return tx.Rollback()
			case "ignored commit":
				_ = tx.Commit()
				return errChangedMind
			case "deferred rollback":
				defer func() { _ = tx.Rollback() }()
			case "kept":
				kept <- tx
			case "panic":
				panic("boom")
			case "ignored error":
				_, _ = tx.ExecContext(ctx, "SELECT 1/0")
			case "open rows":
				rows, err := tx.QueryContext(ctx, "SELECT generate_series(1, 3)")
				rows.Next()
				return errors.Join(err, rows.Err())
			case "own timeout":
				ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
				defer cancel()
				_, err = tx.ExecContext(ctx, "SELECT pg_sleep(60)")
			case "killed", "always killed":
				_, err = tx.ExecContext(ctx, "SELECT pg_terminate_backend(pg_backend_pid())")
			default:
				statement, _ := tx.PrepareContext(ctx, "DO $$ BEGIN RAISE SQLSTATE '"+how+"'; END $$")
				_, err = statement.ExecContext(ctx)
			}
			return err
		})
	}))
	for how, code := range map[string]error{
		"commit": durable.ErrMisuse, "rollback": durable.ErrMisuse, "panic": durable.ErrPanic,
		"ignored commit": durable.ErrFailed, "ignored error": durable.ErrFailed, "own timeout": durable.ErrFailed, "23505": durable.ErrFailed,
	} {
		rig.Failure(r, rig.Start(r, trying, how, how), code)
		assert.Equal(t, 1, tally.Get(how), how)
	}
	_ = rig.Stall(r, rig.Start(r, trying, "", "always killed"), durable.ErrQuarantined)
	assert.Equal(t, recovery.MaxCrashes, tally.Get("always killed"))
	assert.Zero(t, count(r, "@.entries"))

	succeeding := map[string]int{"deferred rollback": 1, "kept": 1, "open rows": 1, "killed": 2, "40001": 2, "53100": 2}
	for how, calls := range succeeding {
		rig.Result(r, rig.Start(r, trying, how, how))
		assert.Equal(t, calls, tally.Get(how), how)
	}
	assert.Equal(t, len(succeeding), count(r, "@.entries"))
	_, err := rig.Await(r, kept).ExecContext(r.Ctx, "SELECT 1")
	assert.ErrorIs(t, err, sql.ErrTxDone)
	r.Eventually("every connection is given back", func() bool { return r.Pool.Stat().AcquiredConns() == 0 })
}

// otherDriver leaves arguments to database/sql, as most drivers do.
type otherDriver struct{ driver.Connector }

func (d otherDriver) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := d.Connector.Connect(ctx)
	return struct{ driver.Conn }{conn}, err
}

func TestSQLTxRefusesATransactionThatItCannotJoin(t *testing.T) {
	r := parallel(t)
	start := func(tx *sql.Tx) error {
		_, err := flow.StartTx(r.Ctx, r.Client(), durable.SQLTx(tx), "", 0)
		return err
	}
	refused := func(tx *sql.Tx, because string) {
		t.Helper()
		err := start(tx)
		assert.ErrorIs(t, err, durable.ErrMisuse)
		assert.ErrorContains(t, err, because)
	}
	assert.ErrorIs(t, start(nil), durable.ErrInvalid)

	db := sqlDB(r, r.Pool)
	tx := beginSQL(r, db)
	_, err := durable.SQLTx(tx).Exec(r.Ctx, "SELECT 1")
	assert.ErrorIs(t, err, durable.ErrMisuse)
	rows, err := tx.QueryContext(r.Ctx, "SELECT generate_series(1, 3)")
	require.NoError(t, err)
	refused(tx, "rows of a query")
	require.NoError(t, errors.Join(rows.Err(), rows.Close()))
	_, err = tx.ExecContext(r.Ctx, "COMMIT")
	require.NoError(t, err)
	refused(tx, "already ended")
	require.NoError(t, tx.Commit())
	refused(tx, "already been committed")

	other := sql.OpenDB(otherDriver{stdlib.GetConnector(*r.Pool.Config().ConnConfig)})
	t.Cleanup(func() { _ = other.Close() })
	refused(beginSQL(r, other), "pgx/v5/stdlib")

	// With the schema there too, nothing but the check would stop the write.
	elsewhere := pgtest.PoolAt(t, pgtest.Database(t))
	require.NoError(t, durable.Migrate(r.Ctx, elsewhere, r.Schema))
	tx = beginSQL(r, sqlDB(r, elsewhere))
	refused(tx, "is in the database")
	assert.NoError(t, tx.Commit(), "the refusal has not spoilt it")
	assert.Zero(t, count(r, "@.run"))
}

func TestSQLTxRefusesADatabaseOfTheSameNameOnAnotherServer(t *testing.T) {
	r := parallel(t)
	url, name := pgtest.Private(t, nil).URL(), r.Pool.Config().ConnConfig.Database
	admin := pgtest.PoolAt(t, url)
	config := admin.Config().ConnConfig
	if config.Database != name {
		_, err := admin.Exec(r.Ctx, `CREATE DATABASE "`+name+`"`)
		require.NoError(t, err)
		config.Database = name
	}
	db := stdlib.OpenDB(*config)
	t.Cleanup(func() { _ = db.Close() })
	_, err := flow.StartTx(r.Ctx, r.Client(), durable.SQLTx(beginSQL(r, db)), "", 0)
	assert.ErrorContains(t, err, "another server")
}
