package temporal_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal"
)

func file(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func TestABadSettingIsNamed(t *testing.T) {
	t.Parallel()
	const address = "temporal:7233"
	for want, settings := range map[string]temporal.Settings{
		"DATALAYER_TEMPORAL_ADDRESS is empty":       {Address: " "},
		"DATALAYER_TEMPORAL_ADDRESS must be a host": {Address: "temporal:port"},
		"must be a host and a port, such as":        {Address: "https://me:hunter2@temporal"},
		"DATALAYER_TEMPORAL_TLS_CA_FILE: open":      {Address: address, CAFile: filepath.Join(t.TempDir(), "absent")},
		"holds no PEM certificate":                  {Address: address, CAFile: file(t, []byte("text"))},
		"DATALAYER_TEMPORAL_TLS_KEY_FILE must name": {Address: address, CertFile: file(t, nil)},
		"DATALAYER_TEMPORAL_API_KEY_FILE":           {Address: address, APIKeyFile: file(t, []byte("\n"))},
	} {
		settings.Namespace = "datalayer"
		err := settings.Validate()
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAnAddressMayBeWrittenAsAURL(t *testing.T) {
	s := newSite(t, decide)
	settings := s.Settings
	settings.Address = " HTTP://" + settings.Address + "/\n"
	c := s.callerOf(s.worker(temporal.Config{Settings: settings, Queues: map[string]int{}}))
	assert.True(t, c.operations().Durable)
}

func TestARunGoesThroughAFrontThatWantsACertificateAndAKey(t *testing.T) {
	s := newSite(t, answering("only", "done"))
	var key atomic.Value
	key.Store("first")
	var cleartext http.Protocols
	cleartext.SetUnencryptedHTTP2(true)
	quiet := slog.NewLogLogger(slog.DiscardHandler, slog.LevelInfo)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.Settings.Address})
	proxy.Transport, proxy.ErrorLog = &http.Transport{Protocols: &cleartext}, quiet
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+key.Load().(string) {
			http.Error(w, "wrong key", http.StatusForbidden)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	front.EnableHTTP2, front.TLS, front.Config.ErrorLog = true, &tls.Config{ClientAuth: tls.RequireAnyClientCert}, quiet
	front.StartTLS()
	t.Cleanup(front.Close)

	private, err := x509.MarshalPKCS8PrivateKey(front.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	certificate := file(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}))
	right := temporal.Settings{
		Address: strings.TrimPrefix(front.URL, "https://"), Namespace: s.Settings.Namespace,
		CAFile: certificate, ServerName: "example.com", APIKeyFile: file(t, []byte("first\n")),
		CertFile: certificate, KeyFile: file(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})),
	}
	c := s.callerOf(s.worker(temporal.Config{Settings: right}))
	c.start("run")
	c.until("run", wire.Completed)

	for what, spoil := range map[string]func(*temporal.Settings){
		"no CA":          func(s *temporal.Settings) { s.CAFile = "" },
		"another name":   func(s *temporal.Settings) { s.ServerName = "other.test" },
		"no certificate": func(s *temporal.Settings) { s.CertFile, s.KeyFile = "", "" },
		"another key":    func(s *temporal.Settings) { s.APIKeyFile, s.APIKey = "", "hunter2" },
	} {
		wrong := right
		spoil(&wrong)
		health := s.worker(temporal.Config{Settings: wrong, Queues: map[string]int{}, CallTimeout: 5 * time.Second}).Backend().Health(t.Context())
		assert.False(t, health.Database.Ready, what)
		assert.NotContains(t, health.Database.Detail, "hunter2")
	}

	key.Store("second")
	assert.False(t, c.Health(t.Context()).Database.Ready)
	require.NoError(t, os.WriteFile(right.APIKeyFile, []byte("second"), 0o600))
	assert.True(t, c.Health(t.Context()).Database.Ready, "the key was rotated")
}
