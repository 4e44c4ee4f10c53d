package module

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheCatalogsImportsPointDown(t *testing.T) {
	t.Parallel()
	const catalog = module + "/catalog/"
	for pkg, forbidden := range map[string][]string{
		"./catalog":               {catalog, module + "/api", module + "/engine", "go.temporal.io"},
		"./catalog/platform/...":  {catalog + "workflows", catalog + "runner"},
		"./catalog/workflows/...": {catalog + "runner", module + "/engine", "go.temporal.io"},
		"./catalog/runner/...":    {catalog + "workflows", catalog + "platform"},
		"./catalog/runner/walker": {module + "/api", module + "/engine", "go.temporal.io"},
	} {
		dependencies := run(t, "../..", nil, "go", "list", "-deps", pkg)
		for _, name := range forbidden {
			assert.NotContains(t, dependencies, name, "%s imports it", pkg)
		}
	}
}
