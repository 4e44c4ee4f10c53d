package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
)

type serveCommand struct {
	Hold bool `help:"Answer the API, but claim and recover no run. After a restore, this lets you cancel runs before they resume."`
}

func (c serveCommand) Run(life lifetime) error {
	e := readEnvironment()
	s, err := parse[settings](e)
	if err != nil {
		return err
	}
	return service{settings: s, environment: e, hold: c.Hold}.run(life)
}

// service is one process's API and workers.
type service struct {
	settings    settings
	environment environment
	hold        bool
	// keys are accepted beside the callers' own.
	keys api.Keys
	// serving, if set, is called once the API answers.
	serving func(apiAddress, adminAddress net.Addr)
}

func (s service) run(life lifetime) error {
	exports, err := s.startTelemetry(life.running, s.settings.LogLevel.logger())
	if err != nil {
		return err
	}
	defer exports.Stop(life.patient)
	log := exports.Logger
	p, err := s.settings.check(s.environment, log)
	if err != nil {
		return err
	}
	p.library.Hold = s.hold

	// Listen first: a process that can't have its port must not claim runs.
	listener, err := listen(s.settings.Bind, s.settings.Port)
	if err != nil {
		return fmt.Errorf("%w; DATALAYER_DURABLE_BIND and DATALAYER_DURABLE_PORT choose another address", err)
	}
	defer listener.Close()
	aside, err := s.listenAside(log)
	if err != nil {
		return err
	}
	defer aside.close()

	s.settings.Catalog.Platform.Engine = gatewayName(p.engine)
	catalog, err := workflows.New(s.settings.Catalog, log)
	if err != nil {
		return err
	}
	defer catalog.Close()

	eng, err := openEngine(life.running, p, s.settings.Database, catalog)
	if err != nil {
		return err
	}
	defer eng.stop(life.patient)

	stopMeasuring, err := measure(eng.backend, catalog.Entries)
	if err != nil {
		return err
	}
	defer stopMeasuring()
	if err := aside.serve(eng.backend, exports.Metrics, catalog.Platform.Settings.CallTimeout.Duration(), log); err != nil {
		return err
	}
	return s.serve(life, listener, aside.admin.Addr(), eng, catalog, log)
}

func newHTTPServer(handler http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{
		Handler: handler, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 2 * time.Minute, IdleTimeout: 2 * time.Minute,
	}
}

// serve answers the API until the first signal, and then while the engine drains.
func (s service) serve(life lifetime, listener net.Listener, admin net.Addr, eng engine, catalog *workflows.Catalog, log *slog.Logger) error {
	auth := authorizer{keys: append(callerKeys(s.environment, log), s.keys...)}
	if s.settings.AdminTokens {
		auth.iam = &catalog.Platform.IAM.Service
	}
	callTimeout := catalog.Platform.Settings.CallTimeout.Duration()
	handler, err := api.New(api.Config{
		Backend: eng.backend, Authorizer: auth, CallTimeout: callTimeout, Version: version(), Logger: log,
		Lookups: []api.Lookup{executionRun(catalog.Orchestration, eng.backend)},
	})
	if err != nil {
		return err
	}
	server := newHTTPServer(handler, log)
	server.RegisterOnShutdown(handler.Close)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()

	names := admitted(auth.keys)
	if len(names) == 0 && auth.iam == nil {
		log.Warn("no caller has a key, so every call is refused; set DATALAYER_MCP_SERVER_API_KEY or another caller's")
	}
	log.Info("serving the API", "address", listener.Addr(), "version", version(), "callers", strings.Join(names, ","))
	if s.serving != nil {
		s.serving(listener.Addr(), admin)
	}

	select {
	case err := <-failed:
		return fmt.Errorf("serve the API: %w", err)
	case <-life.running.Done():
	}
	handler.Drain()
	log.Info("stopping: handing runs over; a second signal stops at once")
	eng.drain(life.patient)

	ctx, cancel := context.WithTimeout(life.patient, callTimeout)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		_ = server.Close() // What is cut off has an unknown outcome, as after a 503.
	}
	return nil
}
