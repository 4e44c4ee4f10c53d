package settings

import (
	"fmt"
	"maps"
	"slices"

	"github.com/datalayer/datalayer-durable/catalog/workflows"
)

// ForReplay reads the settings of a rehearsal. That calls no step, so the catalog's are left at their defaults.
func ForReplay(e Environment) (Server, error) {
	unused := variablesOf[workflows.Settings]()
	e = maps.Clone(e)
	maps.DeleteFunc(e, func(name, _ string) bool { return slices.Contains(unused, name) })
	e["DATALAYER_DURABLE_PROJECTION"] = "none" // The default needs Solr's address.
	s, err := Parse[Server](e)
	if name := normalise(s.Engine); err == nil && !slices.Contains([]string{"", EnginePostgres, engineDBOS}, name) {
		err = fmt.Errorf("only the runs of the engine postgres can be rehearsed, and DATALAYER_DURABLE_ENGINE is %q", s.Engine)
	}
	return s, err
}
