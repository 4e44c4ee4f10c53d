// Package openapi serves the API's description of itself.
package openapi

import (
	"encoding/json"
	"fmt"
	"regexp"

	"go.yaml.in/yaml/v3"
)

// Lookup is a further route that answers with a run.
type Lookup struct {
	Path, Summary string
	Query         []string
}

type object = map[string]any

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

// Document returns a description in YAML as JSON, with the lookups added.
func Document(source []byte, lookups []Lookup) ([]byte, error) {
	var document object
	if err := yaml.Unmarshal(source, &document); err != nil {
		return nil, fmt.Errorf("api: read openapi.yaml: %w", err)
	}
	paths := document["paths"].(object)
	describe := paths["/v1/workflows/{uid}"].(object)["get"].(object)
	for _, lookup := range lookups {
		parameters := []object{}
		for _, match := range pathParameter.FindAllStringSubmatch(lookup.Path, -1) {
			parameters = append(parameters, requiredParameter(match[1], "path"))
		}
		for _, name := range lookup.Query {
			parameters = append(parameters, requiredParameter(name, "query"))
		}
		paths[lookup.Path] = object{"get": object{"summary": lookup.Summary, "parameters": parameters, "responses": describe["responses"]}}
	}
	return json.Marshal(document)
}

func requiredParameter(name, in string) object {
	return object{"name": name, "in": in, "required": true, "schema": object{"type": "string"}}
}
