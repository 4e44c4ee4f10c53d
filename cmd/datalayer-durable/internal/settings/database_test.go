package settings

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func withParameters(query string) Database {
	return Database{URL: "postgresql+psycopg://durable:secret@db/durable?" + query, PoolSize: 4}
}

func TestLibpqParametersThatAreHarmlessToIgnoreAreNotSentToTheServer(t *testing.T) {
	t.Parallel()
	config, err := withParameters("keepalives=1&keepalives_idle=30&tcp_user_timeout=9000&gssencmode=disable&sslcompression=0&search_path=app").PoolConfig()
	require.NoError(t, err)
	assert.Equal(t, "app", config.ConnConfig.RuntimeParams["search_path"])
	for _, name := range []string{"keepalives", "keepalives_idle", "tcp_user_timeout", "gssencmode", "sslcompression"} {
		assert.NotContains(t, config.ConnConfig.RuntimeParams, name)
	}
}

func TestLibpqParametersThatChangeWhereOrHowSafelyWeConnectAreRefusedByName(t *testing.T) {
	t.Parallel()
	_, err := withParameters("hostaddr=192.0.2.7&gssencmode=require&sslcrl=revoked.pem&keepalives=1").PoolConfig()
	require.ErrorContains(t, err, "DATALAYER_DURABLE_DATABASE_URL has libpq parameters that this program can't honour: gssencmode, hostaddr, sslcrl.")
	assert.NotContains(t, err.Error(), "secret")
}
