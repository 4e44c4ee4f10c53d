package module

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoPackageLinksWhatItsUsersDoNotNeed(t *testing.T) {
	t.Parallel()
	for pkg, forbidden := range map[string][]string{
		"./durable":             {"labstack/echo", "go.temporal.io", "docker", "alecthomas/kong", "otel/sdk", "dbos-inc", "gorm.io", "jmoiron/sqlx", "testify", module + "/api", module + "/catalog"},
		"./durable/durabletest": {"labstack/echo", "go.temporal.io", "docker", "alecthomas/kong", "otel/sdk", "dbos-inc", "gorm.io", "jmoiron/sqlx", "testify", module + "/api", module + "/catalog"},
		"./durable/durableotel": {"otel/sdk", "otel/exporters", module + "/api", module + "/catalog"},
		"./api":                 {module + "/catalog", "go.temporal.io"},
		"./api/client":          {"labstack/echo", "jackc/pgx"},
		"./engine/...":          {"jackc/pgx", "riverqueue"},
	} {
		dependencies := run(t, "../..", nil, "go", "list", "-deps", pkg)
		for _, name := range forbidden {
			assert.NotContains(t, dependencies, name, "%s imports it", pkg)
		}
	}
}

// layers lists the product's folders from the top down. A package belongs to the longest that holds it.
var layers = []string{
	"cmd", "catalog/runner", "catalog/workflows", "catalog/platform", "catalog", "api", "api/client", "api/wire",
	"durable/durabletest", "durable/durableotel", "durable", "recovery", "queue", "sql", "engine/memory", "engine", "engine/schedules", "engine/replaycheck", "engine/inspect", "engine/messages", "engine/transition",
	"engine/exec", "engine/intercept", "engine/carry", "engine/internal", "engine/store", "durable/durabletype",
}

// apart lists, for a layer, lower layers that it must not import either.
var apart = map[string][]string{
	"catalog/runner":    {"catalog/workflows", "catalog/platform"},
	"api":               {"recovery", "queue", "sql", "engine"},
	"api/client":        {"recovery", "queue", "sql", "engine"},
	"engine/transition": {"engine/exec"},
}

func within(path, folder string) bool { return path == folder || strings.HasPrefix(path, folder+"/") }

func layerOf(path string) (layer string) {
	for _, folder := range layers {
		if within(path, module+"/"+folder) && len(folder) > len(layer) {
			layer = folder
		}
	}
	return layer
}

type goPackage struct {
	ImportPath, Dir, Doc string
	Imports, GoFiles     []string
}

func packages(t *testing.T) (all []goPackage) {
	decoder := json.NewDecoder(strings.NewReader(run(t, "../..", nil, "go", "list", "-json=ImportPath,Dir,Doc,Imports,GoFiles", "./...")))
	for decoder.More() {
		var p goPackage
		require.NoError(t, decoder.Decode(&p))
		all = append(all, p)
	}
	return all
}

func TestImportsPointDown(t *testing.T) {
	t.Parallel()
	for _, p := range packages(t) {
		from := layerOf(p.ImportPath)
		for _, imported := range p.Imports {
			to := layerOf(imported)
			if from == "" || to == "" {
				continue
			}
			assert.LessOrEqual(t, slices.Index(layers, from), slices.Index(layers, to), "%s imports %s", p.ImportPath, imported)
			assert.False(t, slices.ContainsFunc(apart[from], func(folder string) bool { return within(to, folder) }), "%s imports %s", p.ImportPath, imported)
		}
		if from == "durable/durabletype" {
			assert.False(t, slices.ContainsFunc(p.Imports, func(path string) bool { return strings.Contains(path, ".") }), "%s imports %s", from, p.Imports)
		}
		if from == "engine/exec" {
			for _, inputOutput := range []string{"os", "net", "net/http", "database/sql"} {
				assert.NotContains(t, p.Imports, inputOutput)
			}
		}
	}
}

func TestEachPackageSaysItsJobAndCanBeReadInOneSitting(t *testing.T) {
	t.Parallel()
	const maxLines = 2600
	for _, p := range packages(t) {
		lines := 0
		for _, name := range p.GoFiles {
			text, err := os.ReadFile(filepath.Join(p.Dir, name))
			require.NoError(t, err)
			if !bytes.HasPrefix(text, []byte("// Code generated")) {
				lines += bytes.Count(text, []byte("\n"))
			}
		}
		assert.LessOrEqual(t, lines, maxLines, p.ImportPath)
		assert.True(t, lines == 0 || p.Doc != "", "%s has no doc comment", p.ImportPath)
	}
}

func TestGoDocShowsTheFieldsOfWhatUsersFillIn(t *testing.T) {
	t.Parallel()
	for name, field := range map[string]string{"RetryPolicy": "MaxDelay", "Filter": "UIDPrefix", "Limits": "PerKey"} {
		assert.Contains(t, run(t, "../..", nil, "go", "doc", "./durable", name), field)
	}
}
