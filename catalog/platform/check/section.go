package check

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
	"github.com/datalayer/datalayer-durable/internal/spelling"
)

// section is one of the mapping's, as it is corrected to fit the stored documents.
type section struct {
	solr.Section
	name    string
	layout  Layout
	builtIn solr.Section

	docs     []document
	problems []string
	// unseen lists the fields that no document has, so that nothing shows whether their names are right.
	unseen []string
}

func (s *section) report(format string, args ...any) {
	s.problems = append(s.problems, fmt.Sprintf(format, args...))
}

func (s *section) findings(collection string) (findings []Finding) {
	subject := collection + ", " + s.name
	for _, problem := range s.problems {
		findings = append(findings, Finding{subject, Mismatch, problem})
	}
	switch {
	case findings != nil:
		return findings
	case s.layout.Ours:
		return []Finding{{subject, OK, "the schema takes its fields, which only this service uses"}}
	case len(s.docs) == 0:
		return []Finding{{subject, Unset, "the schema takes its fields, but there is no " + s.Type + " to prove them"}}
	}
	detail := fmt.Sprintf("%d records read as expected", len(s.docs))
	if s.unseen != nil {
		detail += "; none has " + strings.Join(s.unseen, ", ")
		// One of these may be what we look for under another name.
		if theirs := s.unmapped(); len(theirs) > 0 {
			detail += "; nothing is mapped to their " + strings.Join(theirs, ", ")
		}
	}
	return []Finding{{subject, OK, detail}}
}

// read picks the section's own out of a collection's documents, and holds its fields and ids against them.
func (s *section) read(all []document, neighbours []*section) {
	if field := s.typeField(all); field != "" && field != s.Fields["type"] {
		s.rename("type", field)
	}
	if s.layout.Ours {
		return
	}
	if s.pick(all, neighbours); len(s.docs) == 0 {
		return
	}
	// The payload comes first, since it tells which field is which.
	fields := slices.Sorted(maps.Keys(s.Fields))
	slices.SortStableFunc(fields, func(a, b string) int { return rank(a) - rank(b) })
	for _, field := range fields {
		if field != "type" {
			s.readField(field)
		}
	}
	if s.ID != "" {
		s.readIDs()
	}
}

func rank(field string) int {
	if field == "payload" {
		return 0
	}
	return 1
}

func (s *section) rename(field, stored string) {
	s.report("no record has %s: %s seems to be in %s", s.Fields[field], field, stored)
	s.Fields[field] = stored
}

// typeField is the field that says what each document is, or "".
func (s *section) typeField(docs []document) string {
	stored := fieldsOf(docs)
	if slices.Contains(stored, s.Fields["type"]) {
		return s.Fields["type"]
	}
	return spelling.Only(stored, func(field string) bool {
		return slices.Contains([]string{"type", "kind", "doctype", "documenttype", "recordtype", "entitytype"}, stemOf(field))
	})
}

func (s *section) pick(all []document, neighbours []*section) {
	field := s.Fields["type"]
	ofType := func(name string) []document {
		return having(all, func(d document) bool { return d.text(field) == name })
	}
	types := valuesOf(all, field)
	switch {
	case len(all) == 0:
		return
	case len(types) == 0 && len(neighbours) == 1:
		s.docs = all
		return
	case len(types) == 0:
		s.report("no record has %s, which tells their types apart", field)
		s.Fields["type"] = catalog.Undecided
		return
	case slices.Contains(types, s.Type):
		s.docs = ofType(s.Type)
		return
	}
	free := slices.DeleteFunc(types, func(name string) bool {
		return slices.ContainsFunc(neighbours, func(other *section) bool { return other.Type == name })
	})
	likely := spelling.Only(free, func(name string) bool {
		if s.layout.Mark != "" {
			return s.markedField(ofType(name)) != ""
		}
		return lastWord(name) == lastWord(s.builtIn.Type) || len(neighbours) == 1 && len(free) == 1
	})
	switch {
	case likely != "":
		s.report("no record has the type %s: it seems to be %s", s.Type, likely)
		s.Type, s.docs = likely, ofType(likely)
	case len(free) == len(valuesOf(all, field)) && !slices.ContainsFunc(neighbours, func(other *section) bool { return other.fits(all) }):
		s.report("no record has the type %s, or any that we know: there are %s", s.Type, strings.Join(free, ", "))
		s.Type = catalog.Undecided
	}
}

// fits reports whether some of the documents look like the section's, whatever their type is called.
func (s *section) fits(docs []document) bool { return s.layout.Mark != "" && s.markedField(docs) != "" }

func lastWord(name string) string {
	return strings.ToLower(name[strings.LastIndexFunc(name, func(r rune) bool { return !unicode.IsLetter(r) })+1:])
}

// markedField is the field in which the documents have a payload of this section's kind, or "".
func (s *section) markedField(docs []document) string {
	return spelling.Only(fieldsOf(docs), func(field string) bool {
		return slices.ContainsFunc(docs, func(d document) bool { return d.inner(field)[s.layout.Mark] != nil })
	})
}

func (s *section) readField(field string) {
	if !slices.Contains(fieldsOf(s.docs), s.Fields[field]) {
		switch likely := s.likelyField(field); {
		case likely != "":
			s.rename(field, likely)
		case slices.Contains(s.layout.Needs, field):
			s.report("no record has %s, and %s is needed: it may be one of %s", s.Fields[field], field, strings.Join(s.unmapped(), ", "))
			s.Fields[field] = catalog.Undecided
			return
		default:
			s.unseen = append(s.unseen, s.Fields[field])
			return
		}
	}
	stored := s.Fields[field]
	wrong := map[string][]string{}
	for _, doc := range s.docs {
		if problem := s.misreading(doc, field); problem != "" {
			wrong[problem] = append(wrong[problem], doc.text("id"))
		}
	}
	for _, problem := range slices.Sorted(maps.Keys(wrong)) {
		s.report("%s %s, in %d of %d records such as %q", stored, problem, len(wrong[problem]), len(s.docs), wrong[problem][0])
	}
}

// unmapped lists the documents' fields that the section has no name for.
func (s *section) unmapped() []string {
	mapped := slices.Collect(maps.Values(s.Fields))
	return slices.DeleteFunc(fieldsOf(s.docs), func(stored string) bool { return slices.Contains(mapped, stored) })
}

// likelyField goes by names where they are alike, and otherwise by what the documents hold.
func (s *section) likelyField(field string) string {
	free := s.unmapped()
	if named := spelling.Only(free, func(stored string) bool {
		return stemOf(stored) == spelling.Stem(field) || stemOf(stored) == stemOf(s.builtIn.Fields[field])
	}); named != "" {
		return named
	}
	switch key := s.layout.Copies[field]; {
	case field == "payload":
		return s.markedField(s.docs)
	case key != "":
		return spelling.Only(free, func(stored string) bool {
			return len(having(s.docs, func(d document) bool { return d.text(stored) != d.inner(s.Fields["payload"]).text(key) })) == 0
		})
	case field == "status":
		return spelling.Only(free, func(stored string) bool {
			return len(having(s.docs, func(d document) bool { return !slices.Contains(s.layout.Statuses, d.text(stored)) })) == 0
		})
	}
	return ""
}

// misreading says how a document's field would be misread, or "". It quotes no value but a status.
func (s *section) misreading(doc document, field string) string {
	stored := s.Fields[field]
	_, suffix := cutSuffix(s.builtIn.Fields[field])
	typed, kind := doc.readsAs(stored, suffix)
	text, key := doc.text(stored), s.layout.Copies[field]
	payload := doc.inner(s.Fields["payload"])
	switch {
	case text == "" && slices.Contains(s.layout.Needs, field):
		return "is missing"
	case text == "":
		return ""
	case !typed:
		return "is not " + kind
	case field == "status" && s.layout.Statuses != nil && !slices.Contains(s.layout.Statuses, text):
		return fmt.Sprintf("has the unknown status %.40q", text)
	case slices.Contains(s.layout.JSON, field) && !json.Valid([]byte(text)):
		return "is not JSON"
	case field == "payload" && payload[s.layout.Mark] == nil:
		return "is not a JSON object with " + s.layout.Mark
	case field == "payload" && s.layout.Decode != nil:
		if err := s.layout.Decode([]byte(text)); err != nil {
			return "does not decode: " + err.Error()
		}
	case key != "" && payload[key] != nil && payload.text(key) != text:
		return "differs from the payload's " + key
	}
	return ""
}

// checkSchema looks at the names as they now stand. One that the schema lacks would fail every write that has it.
func (s *section) checkSchema(schema schema) {
	missing := slices.DeleteFunc(slices.Sorted(maps.Values(s.Fields)), func(name string) bool { return name == catalog.Undecided || schema.takes(name) })
	if len(missing) > 0 {
		s.report("the schema has no %s; DATALAYER_SOLR_FIELDS_FILE can rename them", strings.Join(missing, ", "))
	}
}
