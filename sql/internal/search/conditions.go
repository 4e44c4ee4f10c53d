package search

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// search is a query, and the parameters of its statement so far.
type search struct {
	store.ListQuery
	lead       lead
	leadIsRare bool
	counting   bool
	// sizing leaves out every condition that the lead's index doesn't hold.
	sizing bool
	args   pgx.NamedArgs
}

func newSearch(query store.ListQuery) *search {
	return &search{ListQuery: query, args: pgx.NamedArgs{}}
}

func (s *search) arg(value any, sqlType string) string {
	name := fmt.Sprint("p", len(s.args))
	s.args[name] = value
	return "@" + name + "::" + sqlType
}

func (s *search) text(value string) string { return s.arg(value, "text") }

// time rounds up to the database's precision, which keeps both >= and < exact.
func (s *search) time(t time.Time) string {
	return s.arg(t.Add(time.Microsecond-1).Truncate(time.Microsecond), "timestamptz")
}

// walk has every condition of the query, for statuses that are all open, or for one that is not.
// Only those of its lead can be looked up in an index.
func (s *search) walk(by lead, statuses []durabletype.Status, at string) path {
	var quoted []string
	for _, status := range statuses {
		quoted = append(quoted, quote(status))
	}
	ended := statuses[0].Ended()
	state, code := "'open'", stallCode
	if ended {
		state, code = quoted[0], errorCode
	}
	p := path{from: "durable.run", at: at, id: "run.id"}
	labels, labelled := s.labels(state)
	switch by {
	case byLabel:
		// PostgreSQL chooses which label to walk. Given the choice, it would sometimes walk the runs instead.
		p = path{from: labels, at: at, id: "label0.run_id", where: labelled}
	case byPrefix:
		p.from = "(SELECT * FROM durable.run WHERE " + s.prefix()[0] + " OFFSET 0) AS run"
	}
	if ended {
		p = p.and(s.between(at, s.EndedAfter, s.EndedBefore)...)
	} else {
		p = p.and(s.between(at, s.CreatedAfter, s.CreatedBefore)...)
	}
	if s.EndedAgo != 0 {
		p = p.and(at + " < now() - " + s.arg(s.EndedAgo, "interval"))
	}
	if by == byLabel {
		if s.sizing {
			return p
		}
		p.from += ", LATERAL (SELECT * FROM durable.run WHERE id = label0.run_id OFFSET 0) AS run"
	}

	p = p.and("run.status IN (" + strings.Join(quoted, ", ") + ")")
	for owner, conditions := range [][]string{
		byKey:  s.given("run.key = %s", s.Key),
		byKind: slices.Concat(s.onQueue("run"), s.given("run.workflow = %s", s.Workflow), s.given("run.version = %s", s.Version)),
	} {
		if lead(owner) == by {
			p = p.and(conditions...)
		} else if len(conditions) > 0 && !s.sizing {
			p = p.and("(" + strings.Join(conditions, " AND ") + ") IS TRUE")
		}
	}
	if s.sizing {
		return p
	}
	p = p.and(slices.Concat(s.given("run.uid = %s", s.UID), s.prefix(),
		s.given("strpos(run.uid, %s) > 0", s.UIDContains), s.given("run.parent_uid = %s", s.ParentUID))...)
	if ended {
		p = p.and(s.between("run.created_at", s.CreatedAfter, s.CreatedBefore)...)
	}
	if len(s.Codes) > 0 {
		p = p.and(code + " = ANY (" + s.arg(s.Codes, "text[]") + ")")
	}
	p = p.and(s.paused()...)
	if by != byLabel && labels != "" {
		p = p.and(fmt.Sprintf("EXISTS (SELECT FROM %s WHERE %s AND (label0.listed_at, label0.run_id) = (%s, run.id) OFFSET 0)",
			labels, strings.Join(labelled, " AND "), listedAt))
	}
	return p
}

// labels joins a row of each of the query's labels, all of one run. The first is label0.
func (s *search) labels(state string) (from string, conditions []string) {
	var tables []string
	for i, name := range slices.Sorted(maps.Keys(s.Labels)) {
		tables = append(tables, fmt.Sprint("durable.label AS label", i))
		conditions = append(conditions, fmt.Sprintf(
			"(label%d.term, label%[1]d.state, label%[1]d.listed_at, label%[1]d.run_id) = (durable.label_term(%s, %s), %s, label0.listed_at, label0.run_id)",
			i, s.json(name), s.json(s.Labels[name]), state))
	}
	return strings.Join(tables, ", "), conditions
}

func (s *search) prefix() []string { return s.given("starts_with(run.uid, %s)", s.UIDPrefix) }

// paused reads the run's detail as text, in which a quote within a string is escaped, and so can't pass for a key's.
func (s *search) paused() (conditions []string) {
	if s.OnlyPaused() {
		conditions = append(conditions, `strpos(run.detail, '"paused":true') > 0`)
	}
	if s.PausedBy != "" {
		const lastPause = `regexp_replace(run.detail, '^.*"action":"pause"', '')`
		caller := `substring(` + lastPause + ` FROM E'^,"by":("(?:[^"\\\\]|\\\\.)*")')`
		ending := "substr(" + s.json(names.InBulk(s.PausedBy)) + ", 2)"
		conditions = append(conditions, fmt.Sprintf("(%s = %s OR right(%[1]s, length(%[3]s)) = %[3]s)", caller, s.json(s.PausedBy), ending),
			`strpos(`+lastPause+`, '"second_pause":true') = 0`)
	}
	return conditions
}

// given has a condition on a value, unless that is empty.
func (s *search) given(condition, value string) []string {
	if value == "" {
		return nil
	}
	return []string{fmt.Sprintf(condition, s.text(value))}
}

// json spells a string as the stored labels do.
func (s *search) json(value string) string {
	text, _ := json.Marshal(value)
	return s.text(string(text))
}

func (s *search) between(column string, after, before time.Time) (conditions []string) {
	if !after.IsZero() {
		conditions = append(conditions, column+" >= "+s.time(after))
	}
	if !before.IsZero() {
		conditions = append(conditions, column+" < "+s.time(before))
	}
	return conditions
}

// onQueue has the conditions that need only a table's queue and workflow.
func (s *search) onQueue(table string) (conditions []string) {
	if s.Queue != "" {
		conditions = append(conditions, table+".queue = "+s.text(s.Queue))
	}
	if len(s.ExceptWorkflows) > 0 {
		conditions = append(conditions, table+".workflow <> ALL ("+s.arg(s.ExceptWorkflows, "text[]")+")")
	}
	var served []string
	for _, x := range s.Serving {
		for _, queue := range x.Queues {
			for _, workflow := range x.Workflows {
				served = append(served, queue+" "+workflow) // No queue has a space in its name.
			}
		}
	}
	if slices.Sort(served); len(served) > 0 {
		conditions = append(conditions, fmt.Sprintf("%s.queue || ' ' || %[1]s.workflow <> ALL (%s)", table, s.arg(slices.Compact(served), "text[]")))
	}
	return conditions
}
