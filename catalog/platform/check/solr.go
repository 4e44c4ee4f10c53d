package check

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
	"github.com/datalayer/datalayer-durable/internal/spelling"
)

// TrySolr holds each section of the mapping against its collection's schema and latest documents, since a dynamic
// field takes a wrong name as readily as the right one. If anything should change, it also returns the file that
// would be needed, with [catalog.Undecided] where the documents don't tell.
func TrySolr(ctx context.Context, client *solr.Client, targets Targets) (findings []Finding, needed solr.Mapping) {
	if !client.Configured() {
		return []Finding{{solr.Settings, Unset, "DATALAYER_DURABLE_PROJECTION is none"}}, nil
	}
	builtIn, _ := solr.LoadMapping("") // It is what the client's mapping was made from.
	proposed, inUse := solr.Mapping{}, client.Mapping()
	override := strings.TrimSpace(targets.OrchestrationCollection)
	collections := map[string][]*section{}
	for _, name := range slices.Sorted(maps.Keys(inUse)) {
		s := &section{Section: inUse[name], name: name, layout: targets.Layouts[name], builtIn: builtIn[name]}
		s.Fields = maps.Clone(s.Fields)
		collection := s.Collection
		if strings.HasPrefix(name, "orchestration") {
			collection = cmp.Or(override, collection)
		}
		collections[collection] = append(collections[collection], s)
	}
	for _, name := range slices.Sorted(maps.Keys(collections)) {
		c := collection{client: client, name: name, sections: collections[name], fixed: name == override}
		findings = append(findings, c.try(ctx)...)
		for _, s := range c.sections {
			proposed[s.name] = s.Section
		}
	}
	if len(proposed.Changes(inUse)) == 0 {
		return findings, nil
	}
	return findings, proposed.Changes(builtIn)
}

// collection is the sections that share one.
type collection struct {
	client   *solr.Client
	name     string
	sections []*section
	// fixed says that a setting gives the name, which the mapping then can't change.
	fixed bool
}

func (c *collection) try(ctx context.Context) (findings []Finding) {
	subject := "Solr collection " + c.name
	schema, err := c.schema(ctx)
	if rest.IsNotFound(err) {
		likely := c.likelyName(ctx)
		if likely == "" {
			return []Finding{{subject, Mismatch, "there is no such collection: is this the platform's Solr?"}}
		}
		findings = append(findings, Finding{subject, Mismatch, "there is no such collection: it seems to be " + likely})
		c.name, subject = likely, "Solr collection "+likely
		for _, s := range c.sections {
			s.Collection = likely
		}
		schema, err = c.schema(ctx)
	}
	var docs []document
	if err == nil {
		docs, err = c.sample(ctx)
	}
	if err != nil {
		return append(findings, Judge(subject, err, ""))
	}
	for _, s := range c.sections {
		s.read(docs, c.sections)
		s.checkSchema(schema)
		findings = append(findings, s.findings(subject)...)
	}
	return findings
}

// likelyName is the only collection whose name holds the one that was asked for, or "".
func (c *collection) likelyName(ctx context.Context) string {
	var answer struct {
		Collections []string `json:"collections"`
	}
	list := rest.Request{Method: http.MethodGet, Path: "/admin/collections", Query: url.Values{"action": {"LIST"}}, Once: true}
	if c.fixed || c.client.Do(ctx, list, &answer) != nil {
		return ""
	}
	return spelling.Only(answer.Collections, func(name string) bool { return strings.Contains(spelling.Stem(name), spelling.Stem(c.name)) })
}

// schema is the names and patterns of the fields that a collection takes.
type schema []struct {
	Name string `json:"name"`
}

func (s schema) takes(name string) bool {
	for _, field := range s {
		if matches, _ := path.Match(field.Name, name); matches { // a pattern that is none matches nothing
			return true
		}
	}
	return false
}

func (c *collection) schema(ctx context.Context) (schema, error) {
	var answer struct {
		Schema struct {
			Fields  schema `json:"fields"`
			Dynamic schema `json:"dynamicFields"`
		} `json:"schema"`
	}
	err := c.client.Do(ctx, rest.Request{Method: http.MethodGet, Path: rest.Path("/%s/schema", c.name), Once: true}, &answer)
	return slices.Concat(answer.Schema.Fields, answer.Schema.Dynamic), err
}

const (
	sampleSize = 100
	maxSamples = 12
)

// sample reads the latest documents, then the latest of the types that those lacked, and so on.
func (c *collection) sample(ctx context.Context) (docs []document, err error) {
	params := url.Values{"q": {"*:*"}, "sort": {"_version_ desc"}, "rows": {fmt.Sprint(sampleSize)}, "wt": {"json"}, "expandMacros": {"false"}}
	for range maxSamples {
		var answer struct {
			Response struct {
				Docs []document `json:"docs"`
			} `json:"response"`
		}
		request := rest.Request{Method: http.MethodPost, Path: rest.Path("/%s/select", c.name), Form: params, Repeatable: true}
		if err := c.client.Do(ctx, request, &answer); err != nil {
			return nil, err
		}
		docs = append(docs, answer.Response.Docs...)
		field := c.sections[0].typeField(docs)
		if len(answer.Response.Docs) < sampleSize || field == "" {
			break
		}
		params["fq"] = []string{field + ":*"}
		for _, seen := range valuesOf(docs, field) {
			params.Add("fq", "-"+solr.Equals(field, seen))
		}
	}
	return docs, nil
}
