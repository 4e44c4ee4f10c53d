// Package batchrows passes off the last answer of a batch as that of a lone query.
package batchrows

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"
)

// Last returns the next answer of a batch, unless those before it have failed with err. Closing it closes the batch, and calls cancel.
func Last(results pgx.BatchResults, err error, cancel context.CancelFunc) (pgx.Rows, error) {
	last := &rows{results: results, cancel: cancel}
	if err == nil {
		last.Rows, err = results.Query()
	}
	if err != nil {
		last.Close()
		return nil, err
	}
	return last, nil
}

// Scanner is a row that is read when it is scanned.
type Scanner func(dest ...any) error

// Scan implements [pgx.Row].
func (scan Scanner) Scan(dest ...any) error { return scan(dest...) }

// rows are the last answer of a round trip. Their error includes that of its commit.
type rows struct {
	pgx.Rows
	results pgx.BatchResults
	cancel  context.CancelFunc
	err     error
}

func (r *rows) Next() bool {
	more := r.Rows.Next()
	if !more {
		r.Close()
	}
	return more
}

func (r *rows) Close() {
	if r.Rows != nil {
		r.Rows.Close()
	}
	if r.results != nil {
		r.err, r.results = r.results.Close(), nil
		r.cancel()
	}
}

func (r *rows) Err() error { return cmp.Or(r.Rows.Err(), r.err) }
