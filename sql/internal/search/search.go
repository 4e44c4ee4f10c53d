// Package search composes the SQL that lists and counts runs. Each filter has an index that gives its runs
// in the order of a list, so a page costs the same whether few runs match or many. Of several filters, the one
// with the fewest runs leads: see [Sizes]. Values go only in parameters.
package search

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

const (
	// SchemaVersion is the one that has the indexes.
	SchemaVersion = 10
	// Heading starts each statement.
	Heading = "-- search\n"

	// stateColumns are those of the view run_state.
	stateColumns = `id, uid, workflow, queue, parent_id, parent_uid, priority, key, status, epoch, executor, version, route, held,
		job_id, wake_at, deadline, cascading, inbox, created_at, updated_at, queued_at, detail, started_by, labels, error`
)

// Statement is SQL with its parameters.
type Statement struct {
	Text string
	Args pgx.NamedArgs
}

// List reads a page of rows of run_state. Unless indexed is set, it suits a schema from before [SchemaVersion].
func List(query store.ListQuery, sizes []Size, indexed bool) Statement {
	s := newSearch(query).follow(sizes)
	direction, beyond := " DESC", "<"
	if query.OldestFirst {
		direction, beyond = "", ">"
	}
	order := func(at, id string) string {
		return fmt.Sprintf(" ORDER BY %s%s, %s%s LIMIT %d", at, direction, id, direction, query.Limit)
	}
	var parts []string
	for _, p := range s.paths(indexed) {
		if !query.AfterTime.IsZero() {
			p = p.and(fmt.Sprintf("(%s, %s) %s (%s, %s)", p.at, p.id, beyond, s.time(query.AfterTime), s.arg(query.AfterID, "uuid")))
		}
		parts = append(parts, p.read(p.at+" AS listed_at, "+p.id+" AS listed_id", order(p.at, p.id)))
	}
	page := order("listed_at", "listed_id")
	if query.AnyOrder {
		page = fmt.Sprint(" LIMIT ", query.Limit)
	}
	return s.statement(fmt.Sprintf(`SELECT %s FROM (SELECT * FROM (%s) AS found%s) AS page,
		LATERAL (SELECT * FROM durable.run_state WHERE id = page.listed_id OFFSET 0) AS run%[3]s`,
		stateColumns, strings.Join(parts, "\nUNION ALL "), page))
}

// Count reads rows of a value and a number of runs. A value may come more than once.
func Count(query store.ListQuery, sizes []Size, by durabletype.Grouping) Statement {
	s := newSearch(query).follow(sizes)
	s.counting = true
	var parts []string
	for _, p := range s.paths(true) {
		value := map[durabletype.Grouping]string{
			"": "''::text", durabletype.ByStatus: "run.status", durabletype.ByWorkflow: "run.workflow", durabletype.ByVersion: "run.version",
			durabletype.ByErrorCode: "CASE WHEN run.status = 'stalled' THEN " + stallCode + " ELSE " + errorCode + " END",
		}[by]
		parts = append(parts, p.read(value+` COLLATE "C" AS value, count(*) AS runs`, " GROUP BY 1"))
	}
	return s.statement(strings.Join(parts, "\nUNION ALL "))
}

func (s *search) statement(text string) Statement { return Statement{Heading + text, s.args} }
