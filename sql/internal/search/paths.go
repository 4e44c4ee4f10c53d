package search

import (
	"fmt"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// These are spelt as in the indexes, which PostgreSQL uses for no other spelling.
const (
	hasEnded   = "run.status = ANY ('{completed,failed,cancelled}')"
	listedAt   = "(CASE WHEN " + hasEnded + " THEN run.updated_at ELSE run.created_at END)"
	notRunning = "(run.status = 'running') IS FALSE"
	errorCode  = "durable.error_code(run.error)"
	stallCode  = "durable.stall_code(run.detail)"
	lengths    = "'{0,5s,20s,80s,320s,1280s,5120s,20480s,81920s,327680s,1310720s,5242880s,20971520s}'::interval[]"
	lengthOf   = "width_bucket(run.updated_at - run.created_at, " + lengths + ")"
	notBrief   = hasEnded + " AND run.updated_at - run.created_at NOT BETWEEN '0' AND '4.999999s'"
	brief      = "interval '5s'"
)

// path is one ordered walk through an index. A search's paths have no run in common.
type path struct {
	// each, if set, is a subquery for each of whose rows the walk is made.
	each  string
	from  string
	where []string
	// at and id give the order.
	at, id string
}

func (p path) and(conditions ...string) path {
	p.where = slices.Concat(p.where, conditions)
	return p
}

func (p path) read(columns, ending string) string {
	walk := fmt.Sprintf("(SELECT %s FROM %s WHERE %s%s)", columns, p.from, strings.Join(p.where, " AND "), ending)
	if p.each == "" {
		return walk
	}
	return fmt.Sprintf("(SELECT walk.* FROM %s, LATERAL %s AS walk)", p.each, walk)
}

func (s *search) paths(indexed bool) (paths []path) {
	if s.lead == byPrefix && s.sizing {
		return []path{{from: "durable.run", where: s.prefix(), at: "run.uid", id: "run.uid"}}
	}
	if s.UID != "" || s.lead == byPrefix || s.lead == byLabel {
		for _, statuses := range s.alike() {
			if s.lead == byLabel {
				paths = append(paths, s.byStart(statuses[0], s.walk(byLabel, statuses, "label0.listed_at"))...)
			} else {
				paths = append(paths, s.walk(s.lead, statuses, s.column(statuses[0])))
			}
		}
		return paths
	}
	for _, status := range s.Statuses {
		// The engine's overview also asks for open runs by their latest change, which only run_by_status has.
		if !indexed || status == durabletype.Running || s.ParentUID != "" || !s.counting && s.OldestFirst == status.Ended() {
			paths = append(paths, s.plain(status))
		} else {
			paths = append(paths, s.byStart(status, s.indexed(status)...)...)
		}
	}
	return paths
}

// alike puts all the open statuses together, and each of the others by itself.
func (s *search) alike() (groups [][]durabletype.Status) {
	var open []durabletype.Status
	for _, status := range s.Statuses {
		if status.Ended() {
			groups = append(groups, []durabletype.Status{status})
		} else {
			open = append(open, status)
		}
	}
	if len(open) > 0 {
		groups = append(groups, open)
	}
	return groups
}

// column is the time by which runs of a status are ordered.
func (s *search) column(status durabletype.Status) string {
	if s.OldestFirst && !status.Ended() {
		return "run.created_at"
	}
	return "run.updated_at"
}

// plain leaves the choice of an index to PostgreSQL.
func (s *search) plain(status durabletype.Status) path {
	return s.walk(byStatus, []durabletype.Status{status}, s.column(status))
}

func (s *search) indexed(status durabletype.Status) (paths []path) {
	listed := func(by lead) path { return s.walk(by, []durabletype.Status{status}, listedAt).and(notRunning) }
	switch {
	case s.lead == byCode && status.Ended():
		for _, code := range s.Codes {
			paths = append(paths, listed(byCode).and("run.error <> ''", errorCode+" = "+s.text(code)))
		}
		return paths
	case s.lead == byKey:
		return []path{listed(byKey)}
	case s.lead == byKind || !status.Ended():
		return []path{s.eachKind(status, listed(byKind))}
	}
	return []path{s.plain(status).and(notRunning)}
}

// eachKind steps through run_by_kind from one workflow, queue and version to the next, and walks the runs of those that are wanted.
func (s *search) eachKind(status durabletype.Status, p path) path {
	fixed, free := []string{"run.status = " + quote(status), notRunning}, []string{"workflow", "queue", "version"}
	if s.Workflow != "" {
		fixed, free = append(fixed, "run.workflow = "+s.text(s.Workflow)), free[1:]
	}
	if s.Version != "" {
		free = free[:len(free)-1]
	}
	of := func(table string) string { return table + "." + strings.Join(free, ", "+table+".") }
	first := func(more ...string) string {
		return fmt.Sprintf("(SELECT run.workflow, run.queue, run.version FROM durable.run WHERE %s ORDER BY %s LIMIT 1)",
			strings.Join(slices.Concat(fixed, more), " AND "), of("run"))
	}
	p.each = fmt.Sprintf("(WITH RECURSIVE kind AS (%s UNION ALL SELECT following.* FROM kind, LATERAL %s AS following) SELECT * FROM kind WHERE %s OFFSET 0) AS kind",
		first(), first(fmt.Sprintf("(%s) > (%s)", of("run"), of("kind"))), strings.Join(append(s.onQueue("kind"), "true"), " AND "))
	for _, column := range free {
		p = p.and(fmt.Sprintf("run.%s = kind.%[1]s", column))
	}
	return p
}

// byStart finds ended runs by when they were created, though the lead's paths have them by when they ended. Most ended within
// moments of the same span, so those paths stop there. The others are walked by their length, which says how much later they can have ended.
func (s *search) byStart(status durabletype.Status, paths ...path) []path {
	if !status.Ended() {
		return paths
	}
	long := func() path { return s.walk(byStatus, []durabletype.Status{status}, listedAt).and(notBrief) }
	var far []path
	if !s.CreatedAfter.IsZero() {
		after := s.time(s.CreatedAfter)
		for i, p := range paths {
			paths[i] = p.and(p.at + " >= " + after)
		}
		// Where the database's clock was set back, a run ended before it began.
		far = append(far, long().and(lengthOf+" = 0", listedAt+" < "+after))
	}
	// A rare lead is quicker to read to its end than the long runs of every kind.
	if !s.CreatedBefore.IsZero() && !s.leadIsRare && !s.sizing {
		before := s.time(s.CreatedBefore)
		for i, p := range paths {
			paths[i] = p.and(p.at + " < " + before + " + " + brief)
		}
		later := long().and(lengthOf+" = length.number", listedAt+" >= "+before+" + "+brief, listedAt+" < length.latest")
		later.each = fmt.Sprintf("(SELECT number, coalesce(%s + (%s)[number + 1], 'infinity') AS latest FROM generate_series(2, cardinality(%[2]s)) AS number) AS length",
			before, lengths)
		far = append(far, later)
	}
	if s.sizing {
		return paths
	}
	return append(far, paths...)
}

// quote is only for the engine's own words.
func quote(status durabletype.Status) string {
	if status != store.Stalled && !slices.Contains(durabletype.Statuses(), status) {
		return "NULL"
	}
	return "'" + string(status) + "'"
}
