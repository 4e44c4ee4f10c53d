package model

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
)

// The memory store has no transactions, so there each of these does what its commit or rollback would come to.

// sqlStep writes a row in each attempt, and only that of one which succeeds may stay.
type sqlStep struct {
	plain
	name  string
	fails []int
}

func (s sqlStep) run(f frame) error { return f.note(f.SQLStep(s.name, f.effect(s.name, s.fails))) }
func (s sqlStep) String() string {
	return fmt.Sprintf("SQL step %s failing on calls %v", s.name, s.fails)
}

func sqlStatements(a *author, in scope) []choice[statement] {
	return []choice[statement]{{12, func() statement {
		return sqlStep{name: a.name(when(in.inLoop, repeated+"-") + "s"), fails: pick(a, nil, nil, []int{1}, []int{2})}
	}}}
}

func sqlCalls(a *author, m *model, target picker) []choice[call] {
	return []choice[call]{{m.ifRoom(8), func() call {
		uid, text, commits := pick(a, a.freshUID(), target((*run).open).uid), a.name("x"), !a.oneIn(3)
		if !canStartAgain(uid) {
			uid = a.freshUID()
		}
		return call{fmt.Sprintf("start W0 as %s and send it ping=%s in a transaction%s", uid, text, when(!commits, " that rolls back")), func(s system) string {
			return codeOf(s.StartAndSend(uid, text, commits))
		}}
	}}, {1 + m.ifAny((*run).open, 6), func() call {
		uid, commits := target((*run).open).uid, !a.oneIn(3)
		return call{"cancel " + uid + " in a transaction" + when(!commits, " that rolls back"), func(s system) string {
			return codeOf(s.CancelInTransaction(uid, commits))
		}}
	}}}
}

func rowFact(value string) string { return "a row was committed by " + value }

// committing stands in for a transaction around a step's function.
func (w *world) committing(fn func(string) (string, error)) func(string) (string, error) {
	return func(key string) (string, error) {
		value, err := fn(key)
		if err == nil {
			w.witness(rowFact(value))
		}
		return value, err
	}
}

func (b branch) SQLStep(name string, fn func(string) (string, error)) (string, error) {
	return b.Step(name, false, 1, b.model.world.committing(fn))
}

func (l library) SQLStep(name string, fn func(string) (string, error)) (string, error) {
	if l.deployment.Pool == nil {
		return l.Step(name, false, 1, l.deployment.world.committing(fn))
	}
	return durable.SQLStep(l.ctx, name, func(ctx context.Context, tx *sql.Tx) (string, error) {
		value, err := fn(durable.StepKey(ctx))
		if _, err := tx.ExecContext(ctx, "INSERT INTO "+l.deployment.table()+" VALUES ($1)", rowFact(value)); err != nil {
			return "", err
		}
		return value, err
	})
}

func (d *deployment) table() string { return pgx.Identifier{d.Schema, "written_by_steps"}.Sanitize() }

func (d *deployment) createTable() {
	if d.Pool != nil {
		_, err := d.Pool.Exec(d.Ctx, "CREATE TABLE "+d.table()+" (fact text)")
		require.NoError(d.T, err)
	}
}

func (d *deployment) rowFacts() (facts []string) {
	if d.Pool != nil {
		require.NoError(d.T, d.Pool.QueryRow(d.Ctx, "SELECT array_agg(fact) FROM "+d.table()).Scan(&facts))
	}
	return facts
}

func (m *model) StartAndSend(uid, text string, commits bool) error {
	if !commits {
		return nil
	}
	if _, err := m.Start(0, uid, text); err != nil {
		return err
	}
	return m.Send(uid, "ping", text, "")
}

func (d *deployment) StartAndSend(uid, text string, commits bool) error {
	if d.Pool == nil {
		return d.startAndSendInMemory(uid, text, commits)
	}
	return d.inTransaction(commits, func(tx pgx.Tx) error {
		ctx := onBehalfOf(d.Ctx, text)
		if _, err := workflow(0).StartTx(ctx, d.client(), tx, uid, input{Text: text}); err != nil {
			return err
		}
		return signalNamed("ping").SendTx(ctx, d.client(), tx, uid, text)
	})
}

// inTransaction returns what do does only if that is to commit.
func (d *deployment) inTransaction(commits bool, do func(pgx.Tx) error) error {
	db := stdlib.OpenDBFromPool(d.Pool)
	defer db.Close()
	tx, err := db.BeginTx(d.Ctx, nil)
	require.NoError(d.T, err)
	if err = do(durable.SQLTx(tx)); !commits {
		return tx.Rollback()
	}
	return errors.Join(err, tx.Commit())
}

func (m *model) CancelInTransaction(uid string, commits bool) error {
	if !commits {
		return nil
	}
	return m.Cancel(uid)
}

func (d *deployment) CancelInTransaction(uid string, commits bool) error {
	switch {
	case d.Pool != nil:
		return d.inTransaction(commits, func(tx pgx.Tx) error { return d.client().CancelTx(d.Ctx, tx, d.uid(uid), reason(d.now), d.by()) })
	case commits:
		return d.Cancel(uid)
	}
	return nil
}

// startAndSendInMemory stops the worker meanwhile, or the run could get ahead of its signal.
func (d *deployment) startAndSendInMemory(uid, text string, commits bool) error {
	if !commits {
		return nil
	}
	if d.worker != nil {
		d.StopWorkers()
		defer d.Deploy(false)
	}
	if _, err := d.Start(0, uid, text); err != nil {
		return err
	}
	return d.Send(uid, "ping", text, "")
}
