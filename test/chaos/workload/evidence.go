package workload

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/chaos/effects"
)

// Evidence is all that the checker goes by.
type Evidence struct {
	// Accounts includes those of forks.
	Accounts []*Account
	Effects  []effects.Effect
	// Ledger holds the values that transactional steps committed, by path.
	Ledger map[string][]string
	// Claims holds, by uid and in order, when a run was taken from its queue.
	Claims map[string][]time.Time
	// Beginnings holds those that count towards a rate: the first, and the first after each failure.
	Beginnings map[string][]time.Time
	// Open describes the runs that have not ended, children included.
	Open []string
	// Verdicts counts, by build, the runs whose journal says that a rehearsal let them go on.
	Verdicts map[Build]int
}

// Prepare migrates a new database, and calls [CreateTables].
func Prepare(ctx context.Context, pool *pgxpool.Pool) error {
	if err := durable.Migrate(ctx, pool, ""); err != nil {
		return err
	}
	return CreateTables(ctx, pool)
}

// CreateTables adds the tables that hold evidence to a database that has been migrated. The ledger has no unique
// key, so that a step that commits twice shows. A trigger notes claims and failures, since one may commit and its worker never know.
func CreateTables(ctx context.Context, pool *pgxpool.Pool) error {
	_, err := pool.Exec(ctx, `
		CREATE TABLE ledger (path text NOT NULL, value text NOT NULL);
		CREATE TABLE change (uid text NOT NULL, status text NOT NULL, at timestamptz NOT NULL);
		CREATE FUNCTION note_change() RETURNS trigger LANGUAGE plpgsql AS
			'BEGIN INSERT INTO public.change VALUES (NEW.uid, NEW.status, NEW.updated_at); RETURN NULL; END';
		CREATE TRIGGER note_change AFTER UPDATE ON durable.run FOR EACH ROW
			WHEN (NEW.status IN ('running', 'failed') AND NEW.epoch <> OLD.epoch) EXECUTE FUNCTION note_change()`)
	return err
}

// Gather collects the evidence. The faults must be over, and workers still up.
func (d *Driver) Gather(ctx context.Context, pool *pgxpool.Pool, effectsFile string, accounts []*Account) (e Evidence, err error) {
	for _, a := range accounts {
		if e.Accounts = append(e.Accounts, a); a.Fork != nil {
			e.Accounts = append(e.Accounts, a.Fork)
		}
	}
	if e.Open, err = d.awaitQuiet(ctx); err != nil {
		return e, err
	}
	var readers errgroup.Group
	readers.SetLimit(500)
	for _, a := range e.Accounts {
		if a.Ending != nil {
			readers.Go(func() error { return d.reread(ctx, a) })
		}
	}
	if err := readers.Wait(); err != nil {
		return e, err
	}
	if e.Ledger, err = readMap[string, []string](ctx, pool, "SELECT path, array_agg(value) FROM ledger GROUP BY path"); err != nil {
		return e, err
	}
	if e.Claims, err = readMap[string, []time.Time](ctx, pool, "SELECT uid, array_agg(at ORDER BY at) FROM change WHERE status = 'running' GROUP BY uid"); err != nil {
		return e, err
	}
	if e.Beginnings, err = readMap[string, []time.Time](ctx, pool, `SELECT uid, array_agg(at ORDER BY at)
		FROM (SELECT *, lag(status, 1, 'failed') OVER (PARTITION BY uid ORDER BY at, status) AS before FROM change) AS changes
		WHERE status = 'running' AND before = 'failed' GROUP BY uid`); err != nil {
		return e, err
	}
	// A rehearsal's verdict is named for the version that gave it.
	if e.Verdicts, err = readMap[Build, int](ctx, pool, `SELECT split_part(name, '+', 2), count(DISTINCT run_id) FROM durable.journal
		WHERE kind = 'verdict' AND name LIKE '%+%' GROUP BY 1`); err != nil {
		return e, err
	}
	e.Effects, err = effects.Read(effectsFile)
	return e, err
}

func readMap[K comparable, V any](ctx context.Context, pool *pgxpool.Pool, query string) (map[K]V, error) {
	all := map[K]V{}
	var key K
	var value V
	rows, _ := pool.Query(ctx, query)
	_, err := pgx.ForEachRow(rows, []any{&key, &value}, func() error {
		all[key] = value
		return nil
	})
	return all, err
}

// awaitQuiet lets the children of cancelled runs end, and describes the runs that stay open.
func (d *Driver) awaitQuiet(ctx context.Context) (open []string, err error) {
	patience, cancel := context.WithTimeout(ctx, d.Patience)
	defer cancel()
	for {
		page, err := d.Client.List(ctx, durable.Filter{Statuses: []durable.Status{durable.Queued, durable.Running, durable.Waiting}})
		if (err != nil || len(page.Runs) > 0) && Idle(patience, retryPause) == nil {
			continue
		}
		for _, run := range page.Runs {
			open = append(open, fmt.Sprintf("%s is %s since %s (executor %q, version %q, waiting on %v, paused %t, stall %v)",
				run.UID, run.Status, run.UpdatedAt, run.Executor, run.Version, run.WaitingOn, run.Paused, run.Stalled))
		}
		return open, err
	}
}

func (d *Driver) reread(ctx context.Context, a *Account) error {
	ctx, cancel := context.WithTimeout(ctx, d.Patience)
	defer cancel()
	if a.Stored, _ = d.ending(ctx, a, a.UID); a.Stored == nil || !a.has(Emit) {
		return nil
	}
	for item, err := range Output.Read(ctx, d.Client, a.UID, 0) {
		if err != nil {
			return fmt.Errorf("reading the stream of %s: %w", a.UID, err)
		}
		a.Stream = append(a.Stream, item.Value)
	}
	return nil
}
