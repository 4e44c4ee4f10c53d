package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/auth"
	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/settings"
)

type serveCommand struct {
	Hold bool `help:"Answer the API, but claim and recover no run. After a restore, this lets you cancel runs before they resume."`
}

func (c serveCommand) Run(life lifetime) error {
	e := settings.ReadEnvironment()
	s, err := settings.Parse[settings.Server](e)
	if err != nil {
		return err
	}
	return service{settings: s, environment: e, hold: c.Hold}.run(life)
}

// service is one process's API and workers.
type service struct {
	settings    settings.Server
	environment settings.Environment
	hold        bool
	// keys are accepted beside the callers' own.
	keys api.Keys
	// adminToken, if set, opens the admin port. Otherwise each start makes up its own.
	adminToken string
	// adminPortFlag is the flag that moves the admin port, if the command has one.
	adminPortFlag string
	// serving, if set, is called once the API answers.
	serving func(apiAddress net.Addr, consoleLink string)
}

func (s service) run(life lifetime) error {
	exports, err := s.startTelemetry(life.running, s.settings.LogLevel.Logger())
	if err != nil {
		return err
	}
	defer exports.Stop(life.stopping)
	log := exports.Logger
	p, err := s.settings.Check(s.environment, release, log)
	if err != nil {
		return err
	}
	p.Library.Hold = s.hold

	// Listen first: a process that can't have its port must not claim runs.
	listener, err := listen(s.settings.Bind, s.settings.Port)
	if err != nil {
		return fmt.Errorf("%w; DATALAYER_DURABLE_BIND and DATALAYER_DURABLE_PORT choose another address", err)
	}
	defer listener.Close()
	side, err := s.listenOnSidePorts(log)
	if err != nil {
		return err
	}
	defer side.close()

	s.settings.Catalog.Platform.Engine = p.GatewayName()
	catalog, err := workflows.New(s.settings.Catalog, log)
	if err != nil {
		return err
	}
	defer catalog.Close()

	eng, err := openEngine(life.running, p, s.settings.Database, catalog)
	if err != nil && life.running.Err() != nil {
		log.Info("stopped while starting")
		return nil
	} else if err != nil {
		return err
	}
	defer eng.stop(life.stopping)

	stopMeasuring, err := measure(eng.backend, catalog.Entries)
	if err != nil {
		return err
	}
	defer stopMeasuring()
	if err := side.serve(eng.backend, exports.Metrics, catalog.Platform.Settings.CallTimeout.Duration(), log); err != nil {
		return err
	}
	return s.serve(life, listener, side.link(), eng, catalog, log)
}

// serve answers the API until the first signal, and then while the engine drains.
func (s service) serve(life lifetime, listener net.Listener, consoleLink string, eng engine, catalog *workflows.Catalog, log *slog.Logger) error {
	authorizer := auth.Authorizer{Keys: append(s.environment.CallerKeys(log), s.keys...)}
	if s.settings.AdminTokens {
		authorizer.IAM = &catalog.Platform.IAM.Service
	}
	callTimeout := catalog.Platform.Settings.CallTimeout.Duration()
	handler, err := api.New(api.Config{
		Backend: eng.backend, Authorizer: authorizer, CallTimeout: callTimeout, Version: version(), Logger: log,
		Lookups: []api.Lookup{executionRun(catalog.Orchestration, eng.backend)},
	})
	if err != nil {
		return err
	}
	server := newHTTPServer(handler, log)
	server.RegisterOnShutdown(handler.Close)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()

	names := authorizer.KeyHolders()
	if len(names) == 0 && authorizer.IAM == nil {
		log.Warn("no caller has a key, so every call is refused; set DATALAYER_MCP_SERVER_API_KEY or another caller's")
	}
	log.Info("serving the API", "address", listener.Addr(), "version", version(), "callers", strings.Join(names, ","))
	if s.serving != nil {
		s.serving(listener.Addr(), consoleLink)
	}

	select {
	case err := <-failed:
		return fmt.Errorf("serve the API: %w", err)
	case <-life.running.Done():
	}
	handler.Drain()
	log.Info("stopping: handing runs over; a second signal stops at once")
	eng.drain(life.stopping)

	ctx, cancel := context.WithTimeout(life.stopping, callTimeout)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		_ = server.Close() // What is cut off has an unknown outcome, as after a 503.
	}
	return nil
}
