package features

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"strings"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
)

const (
	// ordered is written in the transaction that creates a run, and written by one of that run's steps.
	ordered kind = "ordered"
	written kind = "written"
	// found is what a look for the run whose start was rolled back returned.
	found kind = "found"
)

// sqlWriter writes as many rows as its input says, and returns their values.
var sqlWriter = durable.Workflow[int, string]{Name: "SQLWriter", Queue: Queue}

func writeSQL(ctx durable.Context, rows int) (string, error) {
	var values []string
	for range rows {
		value, err := durable.SQLStep(ctx, "write", func(ctx context.Context, tx *sql.Tx) (string, error) {
			value := rand.Text()
			_, err := tx.ExecContext(ctx, insertFact, sceneOf(ctx), written, "writer", value)
			return value, err
		}, untilDone)
		if err != nil {
			return "", err
		}
		values = append(values, value)
	}
	return strings.Join(values, " "), nil
}

// transact repeats a transaction until it is answered.
func transact(ctx context.Context, c *caller, what string, do func(context.Context, *sql.Tx) error, allowed ...error) {
	c.insist(ctx, what, func(ctx context.Context) error {
		tx, err := c.DB.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		// It commits under the caller's settings, and the role's may let a crash lose it.
		if _, err := tx.ExecContext(ctx, "SET LOCAL synchronous_commit = on"); err != nil {
			return err
		}
		return do(ctx, tx)
	}, allowed...)
}

// order starts a writer in a transaction, which end commits or rolls back.
func order(ctx context.Context, c *caller, role string, end func(*sql.Tx) error) {
	transact(ctx, c, "ordering "+role, func(ctx context.Context, tx *sql.Tx) error {
		run, err := sqlWriter.StartTx(ctx, c.Client, durable.SQLTx(tx), c.uid(role), 5)
		if err != nil || run.Existed {
			return err
		}
		if _, err := tx.ExecContext(ctx, insertFact, c.scene, ordered, role, ""); err != nil {
			return err
		}
		return end(tx)
	})
}

func playSQL(ctx context.Context, c *caller) {
	order(ctx, c, "withdrawn", (*sql.Tx).Rollback)
	order(ctx, c, "writer", (*sql.Tx).Commit)
	c.await(ctx, "writer")
	c.insist(ctx, "looking for the withdrawn run", func(ctx context.Context) error {
		_, err := c.Client.Describe(ctx, c.uid("withdrawn"))
		if err == nil || errors.Is(err, durable.ErrNotFound) {
			c.note(found, "withdrawn", describe("a run", err))
		}
		return err
	}, durable.ErrNotFound)
}

func checkSQL(c *checker) {
	c.expect(workload.NotExactlyOne, c.roles(ordered), "writer")
	c.expect(workload.NotExactlyOne, c.values(found), durable.ErrNotFound.Code)
	c.expect(workload.NotExactlyOne, c.values(ended), strings.Join(c.values(written), " "))
}

// playTransactions ends two visitors. Each is cancelled in one transaction and dismissed in another, and only one of those commits.
func playTransactions(ctx context.Context, c *caller) {
	calls := map[string]func(context.Context, *sql.Tx, string) error{
		"cancelled": func(ctx context.Context, tx *sql.Tx, uid string) error {
			return c.Client.CancelTx(ctx, durable.SQLTx(tx), uid, "as planned")
		},
		"dismissed": func(ctx context.Context, tx *sql.Tx, uid string) error {
			return dismissal.SendTx(ctx, c.Client, durable.SQLTx(tx), uid, true)
		},
	}
	call := func(name, role string, end func(*sql.Tx) error) {
		transact(ctx, c, "having "+role+" "+name, func(ctx context.Context, tx *sql.Tx) error {
			if err := calls[name](ctx, tx, c.uid(role)); err != nil {
				return err
			}
			return end(tx)
		}, durable.ErrEnded)
	}
	for role, other := range map[string]string{"cancelled": "dismissed", "dismissed": "cancelled"} {
		start(ctx, c, visitor, role, durable.Forever)
		call(other, role, (*sql.Tx).Rollback)
		call(role, role, (*sql.Tx).Commit)
	}
	c.await(ctx, "cancelled", "dismissed")
}

func checkTransactions(c *checker) {
	c.expectInside(2)
	c.expectEnding(cancelled, "cancelled")
	c.expectEnding(done, "dismissed")
}
