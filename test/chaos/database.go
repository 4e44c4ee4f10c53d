package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/datalayer/datalayer-durable/test/chaos/workload"
)

const (
	// role is the workers' and the client's. It is no superuser, who would be exempt from a limit on connections.
	role         = "app"
	roleSessions = "pg_stat_activity WHERE usename = '" + role + "'"
)

// roleDefaults lists the values that the role's settings take. Each list is dealt in turn, and their lengths
// have no common factor, so every combination comes up.
var roleDefaults = [][][]string{
	{
		{"default_transaction_isolation = 'serializable'"},
		{"default_transaction_isolation = 'repeatable read'"},
		{"default_transaction_isolation = 'read committed'"},
	},
	{{"synchronous_commit = off"}, {"synchronous_commit = off"}, {"synchronous_commit = local"}, {"synchronous_commit = off"}, {}},
	{{"statement_timeout = '500ms'", "lock_timeout = '100ms'", "idle_in_transaction_session_timeout = '2s'", "idle_session_timeout = '5s'"}, {}},
}

// createRole returns the URL that logs in as the role.
func (s *site) createRole(ctx context.Context) (string, error) {
	address, err := url.Parse(s.database.URL())
	if err != nil {
		return "", err
	}
	address.User = url.User(role)
	return address.String(), s.administer(ctx, "CREATE ROLE "+role+" LOGIN; ALTER DATABASE postgres OWNER TO "+role)
}

// asSuperuser calls do with a connection that goes through no proxy, and again if the server was away.
func (s *site) asSuperuser(ctx context.Context, do func(*pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, s.stopTime)
	defer cancel()
	for {
		conn, err := pgx.Connect(ctx, s.database.URL()+"&default_transaction_read_only=off")
		if err == nil {
			err = do(conn)
			_ = conn.Close(ctx)
			if refusal, ok := errors.AsType[*pgconn.PgError](err); err == nil || ok && refusal.Severity == "ERROR" {
				return err
			}
		}
		if workload.Idle(ctx, 100*time.Millisecond) != nil {
			return fmt.Errorf("the database stayed away: %w", err)
		}
	}
}

// administer executes statements that are safe to repeat.
func (s *site) administer(ctx context.Context, statements ...string) error {
	// PostgreSQL refuses two changes to one role at once.
	s.administering.Lock()
	defer s.administering.Unlock()
	return s.asSuperuser(ctx, func(conn *pgx.Conn) error {
		for _, statement := range statements {
			if _, err := conn.Exec(ctx, statement); err != nil {
				return fmt.Errorf("%s: %w", statement, err)
			}
		}
		return nil
	})
}

// during has something hold of the database for as long as a strike lasts.
func (s *site) during(ctx context.Context, hit strike, begin, end []string) error {
	if err := s.administer(ctx, begin...); err != nil {
		return err
	}
	_ = workload.Idle(ctx, hit.lasts)
	return s.administer(ctx, end...)
}

func (s *site) killDatabase(ctx context.Context, hit strike) error {
	s.databaseBusy.Lock()
	defer s.databaseBusy.Unlock()
	s.database.Kill()
	_ = workload.Idle(ctx, hit.lasts/2)
	return s.database.Restart(ctx)
}

// makeReadOnly either reaches open sessions and leaves them again, or makes new ones that stay read-only for life.
func (s *site) makeReadOnly(ctx context.Context, hit strike) error {
	const set, reset, reload = " SET default_transaction_read_only = on", " RESET default_transaction_read_only", "SELECT pg_reload_conf()"
	if hit.coin {
		return s.during(ctx, hit, []string{"ALTER SYSTEM" + set, reload}, []string{"ALTER SYSTEM" + reset, reload})
	}
	return s.during(ctx, hit, []string{"ALTER DATABASE postgres" + set, endSessions(1)}, []string{"ALTER DATABASE postgres" + reset})
}

// exhaustConnections ends half of the sessions, and lets no new one in.
func (s *site) exhaustConnections(ctx context.Context, hit strike) error {
	const limit = "ALTER ROLE " + role + " CONNECTION LIMIT "
	return s.during(ctx, hit, []string{limit + "0", endSessions(0.5)}, []string{limit + "-1"})
}

func endSessions(share float64) string {
	return fmt.Sprintf("SELECT pg_terminate_backend(pid) FROM %s AND random() < %g", roleSessions, share)
}

// cancelStatements cancels whatever is executing, again and again. Some statements are quick enough to get through.
func (s *site) cancelStatements(ctx context.Context, hit strike) error {
	until := time.Now().Add(hit.lasts)
	return s.asSuperuser(ctx, func(conn *pgx.Conn) error {
		for time.Now().Before(until) && workload.Idle(ctx, 2*time.Millisecond) == nil {
			cancelled, err := conn.Exec(ctx, "SELECT pg_cancel_backend(pid) FROM "+roleSessions+" AND state = 'active'")
			if err != nil {
				return err
			}
			s.cancelsSent.Add(cancelled.RowsAffected())
		}
		return nil
	})
}

// changeRole gives the role its next defaults, and ends its sessions, which would keep the old ones.
func (s *site) changeRole(ctx context.Context, _ strike) error {
	turn := s.roleTurn.Add(1)
	change := "ALTER ROLE " + role + " RESET ALL"
	for _, choices := range roleDefaults {
		for _, setting := range choices[turn%uint64(len(choices))] {
			change += "; ALTER ROLE " + role + " SET " + setting
		}
	}
	s.log.Info("role", "change", change)
	return s.administer(ctx, change, endSessions(1))
}
