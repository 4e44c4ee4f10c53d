package features

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/datalayer/datalayer-durable/durable"
)

// kind says what a fact is about.
type kind string

// The kinds that several scenarios have.
const (
	entered  kind = "entered"
	left     kind = "left"
	received kind = "received"
	// began comes before all that a scene times.
	began kind = "began"
	// outcome is what an operation returned to workflow code.
	outcome kind = "outcome"
	// ended is a run's result or its error's code, as the caller read it.
	ended kind = "ended"
)

// fact is something that a run did, or that a caller did or was told. Runs write theirs in transactional steps, so the
// late call of a frozen worker leaves none, and the checks need make no allowance for it.
type fact struct {
	Kind kind
	// Role is the part of a run's uid that follows its scene's name.
	Role, Value string
	At          time.Time
}

const insertFact = "INSERT INTO fact (scene, kind, role, value) VALUES ($1, $2, $3, $4)"

// untilDone outlasts the short statement timeouts that the suite gives its role.
var untilDone = durable.Retry(durable.RetryPolicy{Delay: 50 * time.Millisecond, MaxDelay: time.Second})

// CreateTable adds the table of facts. It has no unique key, so that a write that commits twice shows.
func CreateTable(ctx context.Context, pool *pgxpool.Pool) error {
	_, err := pool.Exec(ctx, `CREATE TABLE fact (
		scene text NOT NULL, kind text NOT NULL, role text NOT NULL, value text NOT NULL, at timestamptz NOT NULL DEFAULT clock_timestamp())`)
	return err
}

// readFacts returns the stored facts by scene, oldest first.
func readFacts(ctx context.Context, pool *pgxpool.Pool) (map[string][]fact, error) {
	all := map[string][]fact{}
	var scene string
	var f fact
	rows, _ := pool.Query(ctx, "SELECT scene, kind, role, value, at FROM fact ORDER BY at")
	_, err := pgx.ForEachRow(rows, []any{&scene, &f.Kind, &f.Role, &f.Value, &f.At}, func() error {
		all[scene] = append(all[scene], f)
		return nil
	})
	return all, err
}

// record stores a fact about the run, even if that has been cancelled.
func record(ctx durable.Context, k kind, value string) error {
	role := roleOf(ctx.UID())
	return durable.TxDo(ctx.WithoutCancel(), string(k), func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, insertFact, sceneOf(ctx), k, role, value)
		return err
	}, untilDone)
}

// describe returns an error's code, or else the value.
func describe(value string, err error) string {
	if failure, ok := errors.AsType[*durable.Error](err); ok {
		return failure.Code
	} else if err != nil {
		return err.Error()
	}
	return value
}

func uidOf(scene, role string) string { return scene + "." + role }

func roleOf(uid string) string {
	_, role, _ := strings.Cut(uid, ".")
	return role
}

// sibling returns the uid of another run of the same scene.
func sibling(ctx durable.Context, role string) string {
	return strings.TrimSuffix(ctx.UID(), roleOf(ctx.UID())) + role
}
