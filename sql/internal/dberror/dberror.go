// Package dberror judges a database error, whether the statement was ours or a transactional step's.
package dberror

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/datalayer/datalayer-durable/engine/store"
)

// Cause is what an error is put down to.
type Cause int

// The causes.
const (
	// Unanswered is no error, or one that doesn't say what became of a statement, such as a lost connection.
	Unanswered Cause = iota
	// Unavailable is a server that can't do such work at present.
	Unavailable
	// Conflict is a transaction that had to give way to another.
	Conflict
	// TooSlow is a statement that ran past statement_timeout.
	TooSlow
	// BadWrite is a statement that its own values, or a lock that it needs, made fail.
	BadWrite
	// OtherRefusal is any other answer, such as a missing privilege or what a trigger raises.
	OtherRefusal
)

// causes is keyed by SQLSTATE, or else by its class.
var causes = map[string]Cause{
	"08":    Unavailable,  // connection exception
	"08P01": OtherRefusal, // protocol violation
	"22":    BadWrite,     // data exception
	"23":    BadWrite,     // constraint violation
	"25006": Unavailable,  // read-only transaction
	"25P02": BadWrite,     // failed transaction
	"40":    Conflict,     // serialization failure, deadlock
	"40003": Unanswered,   // statement completion unknown
	"53":    Unavailable,  // out of disk, memory or connections
	"53400": OtherRefusal, // a limit such as temp_file_limit
	"54":    BadWrite,     // program limit
	"55P03": BadWrite,     // lock timeout
	"57":    Unavailable,  // operator intervention
	"58":    Unavailable,  // system error
}

// CauseOf goes by the SQLSTATE.
func CauseOf(err error) Cause {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return Unanswered
	}
	// Only its text tells a timeout from an operator's cancel. In another language it passes for one.
	if pgErr.Code == "57014" && strings.Contains(pgErr.Message, "statement timeout") {
		return TooSlow
	}
	for _, key := range []string{pgErr.Code, pgErr.Code[:min(2, len(pgErr.Code))]} {
		if found, ok := causes[key]; ok {
			return found
		}
	}
	if EndsSession(err) {
		return Unanswered
	}
	return OtherRefusal
}

// EndsSession reports whether the server closed the connection with this error.
func EndsSession(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pgErr.SeverityUnlocalized != "ERROR"
}

// IsReadOnly reports whether the server refused to make a transaction writable: on a standby, or because it began read-only.
func IsReadOnly(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (pgErr.Code == "25001" || pgErr.Code == "0A000")
}

// Rejected marks an error as the fault of what was written.
func Rejected(err error) error { return fmt.Errorf("%w: %w", store.ErrRejected, err) }

// Transient marks an error as one after which the same work may succeed.
func Transient(err error) error {
	if CauseOf(err) == Conflict {
		return fmt.Errorf("%w: %w", store.ErrGaveWay, err)
	}
	return fmt.Errorf("%w: %w", store.ErrTransient, err)
}
