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
)

// search is a query, and the parameters of its statement so far.
type search struct {
	store.ListQuery
	counting bool
	args     pgx.NamedArgs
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
func (s *search) walk(statuses []durabletype.Status, at, id string) path {
	var quoted []string
	for _, status := range statuses {
		quoted = append(quoted, quote(status))
	}
	ended := statuses[0].Ended()
	p := path{from: "durable.run", at: at, id: id, where: append(s.onQueue("run"), "run.status IN ("+strings.Join(quoted, ", ")+")")}
	for _, given := range []struct{ value, condition string }{
		{s.UID, "run.uid = %s"}, {s.UIDPrefix, "starts_with(run.uid, %s)"}, {s.UIDContains, "strpos(run.uid, %s) > 0"},
		{s.ParentUID, "run.parent_uid = %s"}, {s.Workflow, "run.workflow = %s"}, {s.Key, "run.key = %s"}, {s.Version, "run.version = %s"},
	} {
		if given.value != "" {
			p = p.and(fmt.Sprintf(given.condition, s.text(given.value)))
		}
	}
	if ended {
		p = p.and(s.between("run.created_at", s.CreatedAfter, s.CreatedBefore)...).and(s.between(at, s.EndedAfter, s.EndedBefore)...)
	} else {
		p = p.and(s.between(at, s.CreatedAfter, s.CreatedBefore)...)
	}
	if s.EndedAgo != 0 {
		p = p.and(at + " < now() - " + s.arg(s.EndedAgo, "interval"))
	}
	state, code := "'open'", stallCode
	if ended {
		state, code = quoted[0], errorCode
	}
	if len(s.Codes) > 0 {
		p = p.and(code + " = ANY (" + s.arg(s.Codes, "text[]") + ")")
	}
	var labels []string
	for i, name := range slices.Sorted(maps.Keys(s.Labels)) {
		labels = append(labels, fmt.Sprint("durable.label AS label", i))
		p = p.and(fmt.Sprintf("(label%d.term, label%[1]d.state, label%[1]d.listed_at, label%[1]d.run_id) = (durable.label_term(%s, %s), %s, label0.listed_at, label0.run_id)",
			i, s.json(name), s.json(s.Labels[name]), state))
	}
	switch {
	case len(labels) == 0:
	case s.UID != "":
		p.from += ", " + strings.Join(labels, ", ")
		p = p.and("label0.run_id = run.id", "label0.listed_at = "+listedAt)
	default:
		// PostgreSQL chooses which label to walk. Given the choice, it would sometimes walk the runs instead.
		p.from = strings.Join(labels, ", ") + ", LATERAL (SELECT * FROM durable.run WHERE id = label0.run_id OFFSET 0) AS run"
	}
	return p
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
