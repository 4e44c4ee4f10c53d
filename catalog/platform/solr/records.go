package solr

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// Version is the condition of a write: a Doc's Version, or one of the constants.
type Version int64

// Conditions that name no particular version.
const (
	MustNotExist Version = -1
	AnyVersion   Version = 0
	MustExist    Version = 1
	// Untold is the new version when Solr forwarded the write to another shard, and so did not say. A write on this
	// condition is a conflict, so that its caller reads the record again.
	Untold Version = math.MinInt64
)

// ErrConflict says that a write's Version did not hold.
var ErrConflict = errors.New("the record changed")

const pageSize = 500

// Records is one section of the mapping.
type Records struct {
	Section
	client  *Client
	visible bool
}

// Records returns a section of the mapping. It panics if fields.json has no such section.
func (c *Client) Records(section string) Records {
	found, ok := c.config.Mapping[section]
	if !ok {
		panic("solr: fields.json has no section " + section)
	}
	return Records{Section: found, client: c}
}

// Visible makes writes return only once Find can see them. Otherwise that takes up to a second; Get always sees them.
func (r Records) Visible() Records {
	r.visible = true
	return r
}

// Get reads the records that exist among ids. Solr gives the latest state only of the first: if a commit lands
// meanwhile, a later one can be missing or old.
func (r Records) Get(ctx context.Context, ids ...string) ([]Doc, error) {
	var docs []Doc
	for page := range slices.Chunk(ids, pageSize) {
		// Solr answers one id with "doc", and several with "response".
		var answer struct {
			Doc      rawDoc `json:"doc"`
			Response struct {
				Docs []rawDoc `json:"docs"`
			} `json:"response"`
		}
		if err := r.read(ctx, "get", url.Values{"id": page}, &answer); err != nil {
			return nil, err
		}
		for _, raw := range append(answer.Response.Docs, answer.Doc) {
			if raw != nil {
				docs = append(docs, r.doc(raw))
			}
		}
	}
	return docs, nil
}

// Query selects records of the section's type.
type Query struct {
	// Where holds for a record whose every named field equals the value, or one of the values of a []string.
	Where Fields
	// Sort is a field to sort on, ascending unless Descending.
	Sort       string
	Descending bool
	// Limit is the most records to return. Zero means all.
	Limit int
}

// Find reads every page of a query. It sees only committed writes.
func (r Records) Find(ctx context.Context, query Query) ([]Doc, error) {
	params, err := r.params(query)
	if err != nil {
		return nil, err
	}
	var docs []Doc
	for cursor := "*"; ; {
		rows := pageSize
		if query.Limit > 0 {
			rows = min(rows, query.Limit-len(docs))
		}
		params.Set("cursorMark", cursor)
		params.Set("rows", strconv.Itoa(rows))
		var answer struct {
			Response struct {
				Docs []rawDoc `json:"docs"`
			} `json:"response"`
			Next string `json:"nextCursorMark"`
		}
		if err := r.read(ctx, "select", params, &answer); err != nil {
			return nil, err
		}
		for _, raw := range answer.Response.Docs {
			docs = append(docs, r.doc(raw))
		}
		if len(answer.Response.Docs) < rows || len(docs) == query.Limit || answer.Next == cursor {
			return docs, nil
		}
		cursor = answer.Next
	}
}

var quoter = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// Equals is the query for a stored field's value, which stays text.
func Equals(field, value string) string { return field + `:"` + quoter.Replace(value) + `"` }

func (r Records) params(query Query) (url.Values, error) {
	where, err := r.rename(query.Where, true)
	if err != nil {
		return nil, err
	}
	params := url.Values{"q": {"*:*"}, "sort": {"id asc"}}
	for _, field := range slices.Sorted(maps.Keys(where)) {
		values, ok := where[field].([]string)
		if !ok {
			values = []string{fmt.Sprint(where[field])}
		}
		clauses := []string{"(*:* -*:*)"} // so that no values match nothing
		for _, value := range values {
			clauses = append(clauses, Equals(field, value))
		}
		params.Add("fq", strings.Join(clauses, " OR "))
	}
	if query.Sort != "" {
		field, err := r.field(query.Sort)
		if err != nil {
			return nil, err
		}
		direction := "asc"
		if query.Descending {
			direction = "desc"
		}
		params.Set("sort", field+" "+direction+",id asc")
	}
	return params, nil
}

// Put writes a whole record, replacing any other with its id, and returns its new version.
func (r Records) Put(ctx context.Context, id string, fields Fields, version Version) (Version, error) {
	doc, err := r.rename(fields, true)
	if err != nil {
		return 0, err
	}
	return r.write(ctx, id, doc, version)
}

// Update sets some fields and leaves the rest, and returns the new version. A missing record is made, unless
// version forbids it.
func (r Records) Update(ctx context.Context, id string, fields Fields, version Version) (Version, error) {
	if len(fields) == 0 {
		// With no field to set, Solr would take the request for a whole record and erase the others.
		return 0, catalog.Refusal(catalog.CodeInvalid, "an update of Solr record %q sets no field", id)
	}
	doc, err := r.rename(fields, version == MustNotExist || version == AnyVersion)
	if err != nil {
		return 0, err
	}
	for field, value := range doc {
		doc[field] = map[string]any{"set": value}
	}
	return r.write(ctx, id, doc, version)
}

func (r Records) write(ctx context.Context, id string, doc map[string]any, version Version) (Version, error) {
	if version == Untold {
		return 0, ErrConflict
	}
	doc["id"], doc["_version_"] = id, version
	params := url.Values{"wt": {"json"}, "versions": {"true"}, "commitWithin": {"1000"}}
	if r.visible {
		params.Set("softCommit", "true")
	}
	var answer struct {
		Adds []json.RawMessage `json:"adds"` // the id, then its version
	}
	err := r.client.Do(ctx, rest.Request{
		Method: http.MethodPost, Path: rest.Path("/%s/update", r.Collection), Query: params, JSON: []any{doc},
		// Repeating a conditional write whose answer was lost would report a conflict with itself.
		Repeatable: version == AnyVersion || version == MustExist,
	}, &answer)
	if err != nil {
		return 0, err
	}
	if len(answer.Adds) != 2 || json.Unmarshal(answer.Adds[1], &version) != nil {
		return 0, fmt.Errorf("the write of record %q was not acknowledged by Solr", id)
	}
	return cmp.Or(version, Untold), nil
}

// Refresh lets Find see every write made so far, by anyone.
func (r Records) Refresh(ctx context.Context) error {
	return r.client.Do(ctx, rest.Request{
		Method: http.MethodPost, Path: rest.Path("/%s/update", r.Collection), Query: url.Values{"softCommit": {"true"}},
		JSON: []any{}, Repeatable: true,
	}, nil)
}

func (r Records) read(ctx context.Context, handler string, params url.Values, out any) error {
	params.Set("wt", "json")
	params.Set("expandMacros", "false") // or ${...} in a value would be replaced
	return r.client.Do(ctx, rest.Request{
		Method: http.MethodPost, Path: rest.Path("/%s/%s", r.Collection, handler), Form: params, Repeatable: true,
	}, out)
}

func (r Records) field(name string) (string, error) {
	field, ok := r.Fields[name]
	if !ok {
		return "", catalog.Refusal(catalog.CodeInvalid, "the Solr mapping of %s has no field %q", r.Collection, name)
	}
	return field, nil
}

func (r Records) rename(fields Fields, withType bool) (map[string]any, error) {
	renamed := make(map[string]any, len(fields)+3)
	if field, ok := r.Fields["type"]; ok && withType && r.Type != "" {
		renamed[field] = r.Type
	}
	for name, value := range fields {
		field, err := r.field(name)
		if err != nil {
			return nil, err
		}
		renamed[field] = stored(value)
	}
	return renamed, nil
}

type rawDoc = map[string]json.RawMessage

func (r Records) doc(raw rawDoc) Doc {
	whole := Doc{Fields: raw}
	doc := Doc{ID: whole.String("id"), Version: Value[Version](whole, "_version_"), Fields: rawDoc{}}
	for name, field := range r.Fields {
		if value, ok := raw[field]; ok {
			doc.Fields[name] = value
		}
	}
	return doc
}
