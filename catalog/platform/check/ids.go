package check

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
)

// readIDs holds the id template against the documents. We read by id, so a record under another is one that we never see.
func (s *section) readIDs() {
	for _, field := range s.layout.IDParts {
		if s.Fields[field] == catalog.Undecided {
			return
		}
	}
	astray := s.astray(s.ID)
	if len(astray) == 0 {
		return
	}
	id := astray[0].text("id")
	for _, doc := range astray {
		if template := s.templateOf(doc); s.builtIn.CheckID(template) == nil && len(s.astray(template)) == 0 {
			s.report("an id such as %q is not %s: they seem to be %s", id, s.ID, template)
			s.ID = template
			return
		}
	}
	s.report("%d of %d records would never be found: an id such as %q is not %s, and no template gives them all", len(astray), len(s.docs), id, s.ID)
	s.ID = catalog.Undecided
}

// astray lists the documents whose ids the template does not give.
func (s *section) astray(template string) []document {
	tried := s.Section
	tried.ID = template
	return having(s.docs, func(doc document) bool {
		parts := s.partsOf(doc)
		if !s.numbered() {
			return tried.IDOf(parts) != doc.text("id")
		}
		numbers := digits.FindAllString(doc.text("id"), -1)
		if sequence := doc.text(s.Fields["sequence"]); sequence != "" {
			numbers = []string{sequence}
		}
		return !slices.ContainsFunc(numbers, func(number string) bool {
			n, _ := strconv.Atoi(number)
			parts["n"] = strconv.Itoa(n)
			return n > 0 && tried.IDOf(parts) == doc.text("id")
		})
	})
}

func (s *section) numbered() bool { return strings.Contains(s.builtIn.ID, "{n}") }

func (s *section) partsOf(doc document) solr.IDParts {
	parts := solr.IDParts{}
	for name, field := range s.layout.IDParts {
		parts[name] = doc.text(s.Fields[field])
	}
	if s.layout.Mark == "" {
		return parts
	}
	return solr.ExecutionID(parts["account"], cmp.Or(doc.inner(s.Fields["payload"]).text(s.layout.Copies["execution"]), parts["execution"]), 0)
}

var digits = regexp.MustCompile(`\d+`)

// templateOf puts placeholders where a document's id has its own values.
func (s *section) templateOf(doc document) string {
	parts := s.partsOf(doc)
	var pairs []string
	for _, name := range []string{"execution", "bare_execution", "account", "run", "case"} {
		if parts[name] != "" {
			pairs = append(pairs, parts[name], "{"+name+"}")
		}
	}
	template := strings.NewReplacer(pairs...).Replace(doc.text("id"))
	numbers := digits.FindAllStringIndex(template, -1)
	if !s.numbered() || numbers == nil {
		return template
	}
	from, to := numbers[len(numbers)-1][0], numbers[len(numbers)-1][1]
	if template[from] == '0' {
		return template[:from] + "{n:" + strconv.Itoa(to-from) + "}" + template[to:]
	}
	return template[:from] + "{n}" + template[to:]
}
