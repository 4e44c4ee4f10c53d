package api

import (
	"net/http"
	"slices"

	"github.com/datalayer/datalayer-durable/api/internal/towire"
	"github.com/datalayer/datalayer-durable/api/wire"
)

// abilities has a name for each optional interface.
var abilities = map[string]func(Backend) bool{
	"repair": has[Repairer], "redo": has[Redoer], "terminate": has[Terminator], "accept": has[Accepter],
	"restart": has[Restarter], "update": has[Updater], "watch": has[Watcher], "inspect": has[Inspector],
	"outline": has[Outliner], "schedule": has[Scheduler], "edit_schedules": has[ScheduleEditor], "count": has[Counter], "delete": has[Deleter], "bulk": has[Bulker],
}

func has[T any](backend Backend) bool {
	_, ok := supports[T](backend)
	return ok
}

func (s *Server) session(r *request) error {
	session := wire.Session{Caller: r.caller.Name, Scopes: towire.Each(r.caller.Scopes, func(scope Scope) string { return string(scope) }), Abilities: []string{}}
	for name, able := range abilities {
		if able(s.cfg.Backend) {
			session.Abilities = append(session.Abilities, name)
		}
	}
	slices.Sort(session.Abilities)
	return answer(r, http.StatusOK, session)
}
