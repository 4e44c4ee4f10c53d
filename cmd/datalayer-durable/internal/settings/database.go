package settings

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/datalayer/datalayer-durable/sql"
)

const (
	minPoolSize    = sql.MinConnections
	maxPoolSize    = 1000
	connectTimeout = 10 * time.Second
)

// Database holds the settings of the PostgreSQL engine.
type Database struct {
	URL      string `env:"DATALAYER_DURABLE_DATABASE_URL"`
	DBOSURL  string `env:"DBOS_DATABASE_URL"`
	Schema   string `env:"DATALAYER_DURABLE_SCHEMA" envDefault:"durable"`
	PoolSize int    `env:"DATALAYER_DURABLE_POOL_SIZE" envDefault:"4"`
	PollOnly bool   `env:"DATALAYER_DURABLE_POLL_ONLY" envDefault:"false"`

	DBOSDraining bool `env:"DATALAYER_DURABLE_DBOS_DRAINING" envDefault:"false"`

	// flag, if set, names the flag that URL comes from.
	flag string
}

// Source returns the URL, and the variable that it comes from.
func (d Database) Source() (variable, url string) {
	if d.URL == "" && d.DBOSURL != "" {
		return "DBOS_DATABASE_URL", d.DBOSURL
	}
	return cmp.Or(d.flag, "DATALAYER_DURABLE_DATABASE_URL"), d.URL
}

// PoolConfig checks the settings. Its errors never quote the URL, which may hold a password.
func (d Database) PoolConfig() (*pgxpool.Config, error) {
	const example = "postgres://user:password@host:5432/database"
	variable, url := d.Source()
	if url == "" {
		return nil, fmt.Errorf("%s is not set: give it a URL such as %s", variable, example)
	}
	if strings.HasPrefix(normalise(url), "sqlite") {
		return nil, fmt.Errorf("%s names SQLite, whose file would be lost with this worker: give it a PostgreSQL URL such as %s", variable, example)
	}
	if scheme, rest, ok := strings.Cut(url, "://"); ok {
		// The Python service's URLs name their driver: postgresql+psycopg://.
		scheme, _, _ = strings.Cut(normalise(scheme), "+")
		url = scheme + "://" + rest
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("%s is not usable: write it like %s, with special characters percent-encoded, and check its options and the files they name", variable, example)
	}
	if refused := dropLibpqOnly(config.ConnConfig.RuntimeParams); len(refused) > 0 {
		return nil, fmt.Errorf("%s has libpq parameters that this program can't honour: %s. Remove them, and use host and sslmode to say where and how to connect",
			variable, strings.Join(refused, ", "))
	}
	if d.PoolSize < minPoolSize || d.PoolSize > maxPoolSize {
		return nil, fmt.Errorf("DATALAYER_DURABLE_POOL_SIZE is %d, and must be from %d to %d", d.PoolSize, minPoolSize, maxPoolSize)
	}
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, connectTimeout)
	return config, nil
}
