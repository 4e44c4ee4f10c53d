// Package catalog_test runs the catalog's workflows on every engine, against stand-ins for the private services and
// a real Solr and Jupyter.
package catalog_test

import (
	"flag"
	"os"
	"testing"

	"github.com/datalayer/datalayer-durable/internal/pgtest"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so the default of one for each core is too few. The command line still wins.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	code := pgtest.Main(m)
	standin.Stop()
	os.Exit(code)
}
