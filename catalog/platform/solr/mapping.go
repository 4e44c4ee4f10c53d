package solr

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/internal/jsonfile"
	"github.com/datalayer/datalayer-durable/internal/spelling"
)

//go:embed fields.json
var embeddedMapping []byte

// Mapping says where each kind of record is stored, by section name.
type Mapping map[string]Section

// Section is one kind of record.
type Section struct {
	Collection string `json:"collection,omitempty"`
	// Type, if set, is written to the field "type" of new records, and queries select on it.
	Type string `json:"type,omitempty"`
	// ID, if set, is the template of a record's id. See [Section.IDOf].
	ID string `json:"id,omitempty"`
	// Fields maps the names that code uses to stored names.
	Fields map[string]string `json:"fields,omitempty"`
}

var storedName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// LoadMapping returns the embedded mapping, with whatever the file at path names replaced. path may be empty.
func LoadMapping(path string) (Mapping, error) {
	mapping, err := parseMapping(embeddedMapping)
	if err != nil || path == "" {
		return mapping, err
	}
	content, err := os.ReadFile(path) //nolint:gosec // the operator names the file
	if err != nil {
		return nil, err
	}
	changes, err := parseMapping(content)
	if err != nil {
		return nil, err
	}
	for name, change := range changes {
		section, ok := mapping[name]
		if !ok {
			return nil, fmt.Errorf("there is no section %q (nearest known: %s)", name, spelling.Nearest(name, slices.Sorted(maps.Keys(mapping))))
		}
		if mapping[name], err = section.with(change); err != nil {
			return nil, fmt.Errorf("section %q: %w", name, err)
		}
	}
	return mapping, mapping.checkIDsDiffer()
}

// Changes is the file that makes m of base.
func (m Mapping) Changes(base Mapping) Mapping {
	changed := func(value, was string) string {
		if value == was {
			return ""
		}
		return value
	}
	changes := Mapping{}
	for name, section := range m {
		was := base[name]
		change := Section{
			Collection: changed(section.Collection, was.Collection), Type: changed(section.Type, was.Type), ID: changed(section.ID, was.ID),
			Fields: maps.Clone(section.Fields),
		}
		maps.DeleteFunc(change.Fields, func(field, stored string) bool { return stored == was.Fields[field] })
		if change.Collection+change.Type+change.ID != "" || len(change.Fields) > 0 {
			changes[name] = change
		}
	}
	return changes
}

func parseMapping(content []byte) (mapping Mapping, err error) {
	err = jsonfile.Decode(content, &mapping)
	return mapping, err
}

func (s Section) with(change Section) (Section, error) {
	if slices.Contains(slices.AppendSeq([]string{change.Collection, change.Type, change.ID}, maps.Values(change.Fields)), catalog.Undecided) {
		return s, fmt.Errorf("a %q is still to be decided", catalog.Undecided)
	}
	if change.ID != "" {
		if err := s.CheckID(change.ID); err != nil {
			return s, err
		}
		s.ID = change.ID
	}
	s.Collection, s.Type = cmp.Or(change.Collection, s.Collection), cmp.Or(change.Type, s.Type)
	for name, stored := range change.Fields {
		if _, ok := s.Fields[name]; !ok {
			return s, fmt.Errorf("there is no field %q (nearest known: %s)", name, spelling.Nearest(name, slices.Sorted(maps.Keys(s.Fields))))
		}
		if !storedName.MatchString(stored) {
			return s, fmt.Errorf("%q is not a Solr field name", stored)
		}
		s.Fields[name] = stored
	}
	owners := map[string]string{}
	for name, stored := range s.Fields {
		if other, taken := owners[stored]; taken {
			return s, fmt.Errorf("fields %q and %q are both stored as %q", name, other, stored)
		}
		owners[stored] = name
	}
	return s, nil
}
