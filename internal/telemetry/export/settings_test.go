package export

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT"
	protocol = "OTEL_EXPORTER_OTLP_PROTOCOL"
	headers  = "OTEL_EXPORTER_OTLP_HEADERS"
)

func TestTheStandardVariablesChooseADestination(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		given Environment
		url   string
		grpc  bool
	}{
		"a shared endpoint gains the signal's path": {Environment{endpoint: "https://otel.test/otlp/"}, "https://otel.test/otlp/v1/traces", false},
		"the signal's own is used as it is": {
			Environment{endpoint: "http://other.test", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "https://otel.test/in"}, "https://otel.test/in", false},
		"gRPC by name, in any case": {Environment{endpoint: "http://otel.test:1/", protocol: "GRPC"}, "http://otel.test:1", true},
		"gRPC by its port":          {Environment{endpoint: "http://otel.test:4317"}, "http://otel.test:4317", true},
		"the name beats the port":   {Environment{endpoint: "http://otel.test:4317", protocol: "http/protobuf"}, "http://otel.test:4317/v1/traces", false},
	} {
		to, err := c.given.destination("traces")
		require.NoError(t, err, name)
		assert.Equal(t, c.url, to.url, name)
		assert.Equal(t, c.grpc, to.grpc, name)
	}
}

func TestNothingIsExportedWithoutAnEndpointOrWhenTurnedOff(t *testing.T) {
	t.Parallel()
	for _, given := range []Environment{
		{}, {endpoint: ""}, {"OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": "http://otel.test"},
		{endpoint: "http://otel.test", "OTEL_TRACES_EXPORTER": "None"}, {endpoint: "http://otel.test", "OTEL_SDK_DISABLED": "TRUE"},
	} {
		to, err := given.destination("traces")
		require.NoError(t, err)
		assert.Nil(t, to, "%v", given)
	}
}

func TestAWrongVariableIsNamedWithoutItsSecret(t *testing.T) {
	t.Parallel()
	for variable, value := range map[string]string{
		endpoint: "user:hunter2@otel.test:4317", protocol: "http/json", headers: "hunter2", "OTEL_TRACES_EXPORTER": "zipkin",
	} {
		given := Environment{endpoint: "http://otel.test"}
		given[variable] = value
		_, err := given.destination("traces")
		require.ErrorContains(t, err, variable)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestTheKeyJoinsTheStandardHeadersAndYieldsToThem(t *testing.T) {
	t.Parallel()
	got, err := Environment{KeyVariable: "key", headers: " X-Team = a%20b=c, "}.headers("logs")
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"authorization": "Bearer key", "x-team": "a b=c"}, got)

	got, err = Environment{KeyVariable: "key", headers: "Authorization=Basic%20x"}.headers("logs")
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"authorization": "Basic x"}, got)
}

func TestEachOutageIsLoggedOnce(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	f, away := failures{log: slog.New(slog.NewTextHandler(&log, nil))}, errors.New("away")
	for _, err := range []error{nil, away, away, away, nil, nil, away, away} {
		require.NoError(t, f.note(err))
	}
	assert.Equal(t, 2, strings.Count(log.String(), "is failing"))
	assert.Equal(t, 1, strings.Count(log.String(), "export works again"))
}
