package check

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
)

// collections holds each section of the mapping against its collection's schema.
func collections(ctx context.Context, client *solr.Client, orchestration string) (findings []Finding) {
	if !client.Configured() {
		return []Finding{{solr.Settings, Unset, "DATALAYER_DURABLE_PROJECTION is none"}}
	}
	fields := map[string][]string{}
	for name, section := range client.Mapping() {
		if orchestration != "" && strings.HasPrefix(name, "orchestration") {
			section.Collection = orchestration
		}
		fields[section.Collection] = slices.AppendSeq(fields[section.Collection], maps.Values(section.Fields))
	}
	for _, collection := range slices.Sorted(maps.Keys(fields)) {
		wanted := slices.Compact(slices.Sorted(slices.Values(fields[collection])))
		err := schemaHas(ctx, client, collection, wanted)
		if tasks := client.Mapping()["tasks"]; err == nil && collection == tasks.Collection {
			err = storedAsMapped(ctx, client, tasks)
		}
		findings = append(findings, Judge("Solr collection "+collection, err, fmt.Sprintf("its schema takes all %d fields", len(wanted))))
	}
	return findings
}

type schemaField struct {
	Name string `json:"name"`
}

func schemaHas(ctx context.Context, client *solr.Client, collection string, wanted []string) error {
	var answer struct {
		Schema struct {
			Fields  []schemaField `json:"fields"`
			Dynamic []schemaField `json:"dynamicFields"`
		} `json:"schema"`
	}
	err := client.Do(ctx, rest.Request{Method: http.MethodGet, Path: rest.Path("/%s/schema", collection), Once: true}, &answer)
	if rest.IsNotFound(err) {
		return errors.New("there is no such collection: is this the platform's Solr?")
	}
	if err != nil {
		return err
	}
	known := slices.Concat(answer.Schema.Fields, answer.Schema.Dynamic)
	missing := slices.DeleteFunc(slices.Clone(wanted), func(name string) bool {
		return slices.ContainsFunc(known, func(field schemaField) bool {
			matches, _ := path.Match(field.Name, name) // a pattern that is none matches nothing
			return matches
		})
	})
	if len(missing) > 0 {
		return fmt.Errorf("its schema has no %s; DATALAYER_SOLR_FIELDS_FILE can rename them", strings.Join(missing, ", "))
	}
	return nil
}

// storedAsMapped looks at the gateway's own rows, since dynamic fields take a wrong name as readily as the right one.
func storedAsMapped(ctx context.Context, client *solr.Client, tasks solr.Section) error {
	count := func(query string) (int, error) {
		var answer struct {
			Response struct {
				Found int `json:"numFound"`
			} `json:"response"`
		}
		err := client.Do(ctx, rest.Request{
			Method: http.MethodGet, Path: rest.Path("/%s/select", tasks.Collection), Query: url.Values{"q": {query}, "rows": {"0"}},
		}, &answer)
		return answer.Response.Found, err
	}
	rows, err := count("*:*")
	if err != nil || rows == 0 {
		return err
	}
	for _, name := range []string{"uid", "status"} {
		found, err := count(tasks.Fields[name] + ":*")
		if err != nil {
			return err
		}
		if found == 0 {
			return fmt.Errorf("none of its %d records has %s, so %q is stored under another name; see DATALAYER_SOLR_FIELDS_FILE", rows, tasks.Fields[name], name)
		}
	}
	return nil
}
