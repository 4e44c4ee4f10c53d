package sql

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/datalayer/datalayer-durable/engine/store"
)

// cause is what a database error is put down to, whether the statement was ours or a transactional step's.
type cause int

const (
	// unanswered is no error, or one that doesn't say what became of a statement, such as a lost connection.
	unanswered cause = iota
	// unavailable is a server that can't do such work at present.
	unavailable
	// conflict is a transaction that had to give way to another.
	conflict
	// tooSlow is a statement that ran past statement_timeout.
	tooSlow
	// badWrite is a statement that its own values, or a lock that it needs, made fail.
	badWrite
	// otherRefusal is any other answer, such as a missing privilege or what a trigger raises.
	otherRefusal
)

// causes is keyed by SQLSTATE, or else by its class.
var causes = map[string]cause{
	"08":    unavailable,  // connection exception
	"08P01": otherRefusal, // protocol violation
	"22":    badWrite,     // data exception
	"23":    badWrite,     // constraint violation
	"25006": unavailable,  // read-only transaction
	"25P02": badWrite,     // failed transaction
	"40":    conflict,     // serialization failure, deadlock
	"40003": unanswered,   // statement completion unknown
	"53":    unavailable,  // out of disk, memory or connections
	"53400": otherRefusal, // a limit such as temp_file_limit
	"54":    badWrite,     // program limit
	"55P03": badWrite,     // lock timeout
	"57":    unavailable,  // operator intervention
	"58":    unavailable,  // system error
}

func causeOf(err error) cause {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return unanswered
	}
	// Only its text tells a timeout from an operator's cancel. In another language it passes for one.
	if pgErr.Code == "57014" && strings.Contains(pgErr.Message, "statement timeout") {
		return tooSlow
	}
	for _, key := range []string{pgErr.Code, pgErr.Code[:min(2, len(pgErr.Code))]} {
		if found, ok := causes[key]; ok {
			return found
		}
	}
	if endsSession(err) {
		return unanswered
	}
	return otherRefusal
}

// endsSession reports whether the server closed the connection with this error.
func endsSession(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pgErr.SeverityUnlocalized != "ERROR"
}

// isReadOnly reports whether the server refused to make a transaction writable: on a standby, or because it began read-only.
func isReadOnly(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (pgErr.Code == "25001" || pgErr.Code == "0A000")
}

func rejected(err error) error { return fmt.Errorf("%w: %w", store.ErrRejected, err) }

func transient(err error) error {
	if causeOf(err) == conflict {
		return fmt.Errorf("%w: %w", store.ErrGaveWay, err)
	}
	return fmt.Errorf("%w: %w", store.ErrTransient, err)
}
