package solr_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
)

func TestAMappingFileIsRefusedWithItsMistakeAndNoPartIsDropped(t *testing.T) {
	t.Parallel()
	const status = `"tasks": {"fields": {"status": "state_s"}}`
	for content, message := range map[string]string{
		"{" + status + ",\n" + `"tasks": {"type": "task"}}`:         `line 2: "tasks" is there twice`,
		`{"tasks": {"fields": {"status": "a_s", "status": "b_s"}}}`: `line 1: "status" is there twice`,
		"{" + status + "}\n\n" + `{"eval_runs": {"type": "run"}}`:   `line 3: invalid character '{' after top-level value`,
		"{\n" + `"tasks": {"field": {}}}`:                           `line 2: "field" is not a known key`,
		"{\n" + `"tasks": {"fields": []}}`:                          `line 2: "fields" must be an object`,
		`{"tasks": {"type": 1}}`:                                    `line 1: "type" must be a string`,
		"{\r\n" + status + ",\r\n}":                                 `line 2: invalid character ','`,
		"[]":                                                        `line 1: the file must be an object`,
		" \n":                                                       `the file is empty`,
		`{"task": {}}`:                                              `no section "task" (nearest known: tasks)`,
		`{"tasks": {"fields": {"stat": "a_s"}}}`:                    `no field "stat" (nearest known: status)`,
		`{"tasks": {"collection": "?"}}`:                            `still to be decided`,
	} {
		path := filepath.Join(t.TempDir(), "fields.json")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		_, err := solr.LoadMapping(path)
		assert.ErrorContains(t, err, message, content)
	}
}
