// Package catalog_test runs the catalog's workflows on every engine, against stand-ins for the private services and
// a real Solr and Jupyter.
package catalog_test

import (
	"os"
	"testing"

	"github.com/datalayer/datalayer-durable/internal/pgtest"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

func TestMain(m *testing.M) {
	code := pgtest.Main(m)
	standin.Stop()
	os.Exit(code)
}
