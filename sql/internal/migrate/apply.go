package migrate

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// piecemeal marks a file that builds indexes concurrently, which no transaction may do. Each of its
// statements must end a line, and be safe to repeat.
const piecemeal = "\n-- statement by statement\n"

type migration struct {
	version, compatibleFrom int32
	text                    string
}

func (s *Schema) read(name string, version int) (migration, error) {
	text, err := fs.ReadFile(s.Files, name)
	m := migration{version: int32(version), text: s.Qualify(strings.ReplaceAll(string(text), "\r\n", "\n"))}
	if err == nil {
		_, err = fmt.Sscanf(m.text, "-- compatible from: %d", &m.compatibleFrom)
	}
	return m, err
}

func (s *Schema) apply(ctx context.Context, m migration, logger *slog.Logger) error {
	if strings.Contains(m.text, piecemeal) {
		empty, err := s.queries(s.Pool).RunsAreEmpty(ctx)
		if err == nil && empty {
			// A concurrent build would wait for every long transaction in the database, and here there is nothing to read.
			m.text = strings.ReplaceAll(m.text, " CONCURRENTLY ", " ")
		} else if err == nil {
			logger.InfoContext(ctx, "building indexes; other processes go on working, and any long transaction in the database delays this", "version", m.version)
			err = s.Pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { return s.applyPiecemeal(ctx, conn, m.text) })
			m.text = ""
		}
		if err != nil {
			return err
		}
	}
	return s.transact(ctx, lockTimeout, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, m.text); err != nil {
			return err
		}
		return s.queries(tx).RecordMigration(ctx, m.version, m.compatibleFrom)
	})
}

func (s *Schema) applyPiecemeal(ctx context.Context, conn *pgxpool.Conn, text string) error {
	unfinished, err := s.queries(conn).UnfinishedIndexes(ctx)
	if err != nil {
		return err
	}
	var statements []string
	// Outside a transaction a setting lasts, and behind a pooler it would reach other clients. So it is changed only if it must be.
	if limited, err := s.queries(conn).HasTimeouts(ctx); err != nil {
		return err
	} else if limited {
		statements = append(statements, "SET statement_timeout = 0; SET lock_timeout = 0")
		defer func() { _, _ = conn.Exec(ctx, "RESET statement_timeout; RESET lock_timeout") }()
	}
	for _, index := range unfinished {
		if strings.Contains(text, " "+index+" ON ") {
			statements = append(statements, "DROP INDEX CONCURRENTLY IF EXISTS "+pgx.Identifier{s.Name, index}.Sanitize())
		}
	}
	for _, statement := range slices.Concat(statements, strings.Split(text, ";\n")) {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
