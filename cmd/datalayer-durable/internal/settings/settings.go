// Package settings reads the server's settings from the environment, and checks them.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durableotel"
)

// The variables that other packages read, or name in their messages.
const (
	PortVariable         = "DATALAYER_DURABLE_PORT"
	AdminPortVariable    = "DATALAYER_DURABLE_ADMIN_PORT"
	MetricsPortVariable  = "DATALAYER_DURABLE_METRICS_PORT"
	RuntimeDirVariable   = "DATALAYER_DURABLE_RUNTIME_DIR"
	DBOSDrainingVariable = "DATALAYER_DURABLE_DBOS_DRAINING"
)

// Loopback is the address of the admin port, and of everything under dev.
const Loopback = "127.0.0.1"

const (
	heartbeatVariable = "DATALAYER_DURABLE_HEARTBEAT_SECONDS"
	deadAfterVariable = "DATALAYER_DURABLE_DEAD_AFTER_SECONDS"
	queuesVariable    = "DATALAYER_DURABLE_QUEUES"
	slotsVariable     = "DATALAYER_DURABLE_SLOTS"

	// missedBeats is how many heartbeats must fit in dead-after.
	missedBeats = 3
)

// Server is all that serve reads from the environment, but for the callers' keys.
type Server struct {
	Engine   string `env:"DATALAYER_DURABLE_ENGINE"`
	Database Database
	Temporal temporal.Settings

	Bind        string   `env:"DATALAYER_DURABLE_BIND"`
	Port        int      `env:"DATALAYER_DURABLE_PORT" envDefault:"4406"`
	AdminTokens bool     `env:"DATALAYER_DURABLE_ADMIN_TOKENS" envDefault:"false"`
	LogLevel    LogLevel `env:"LOG_LEVEL" envDefault:"info"`
	Admin       Admin

	Queues string `env:"DATALAYER_DURABLE_QUEUES"`
	Slots  string `env:"DATALAYER_DURABLE_SLOTS"`

	KeepRuns KeepRuns `env:"DATALAYER_DURABLE_KEEP_RUNS"`

	ExecutorID      string          `env:"DATALAYER_DURABLE_EXECUTOR_ID"`
	Version         string          `env:"DATALAYER_DURABLE_APPLICATION_VERSION"`
	DBOSVersion     string          `env:"DBOS_APPLICATION_VERSION"`
	Heartbeat       catalog.Seconds `env:"DATALAYER_DURABLE_HEARTBEAT_SECONDS" envDefault:"10"`
	DeadAfter       catalog.Seconds `env:"DATALAYER_DURABLE_DEAD_AFTER_SECONDS" envDefault:"30"`
	StepGrace       catalog.Seconds `env:"DATALAYER_DURABLE_STEP_GRACE_SECONDS" envDefault:"5"`
	AtMostOnceGrace catalog.Seconds `env:"DATALAYER_DURABLE_AT_MOST_ONCE_GRACE_SECONDS" envDefault:"660"`

	Catalog workflows.Settings
}

// Admin holds the ports beside the API's.
type Admin struct {
	Port        int  `env:"DATALAYER_DURABLE_ADMIN_PORT" envDefault:"4407"`
	MetricsPort *int `env:"DATALAYER_DURABLE_METRICS_PORT"`
}

// Plan is the engine's configuration, made from settings that have been checked.
type Plan struct {
	// Engine is EnginePostgres, EngineTemporal or EngineNone.
	Engine string
	// Library lacks only its workflows.
	Library  durable.Config
	Temporal temporal.Settings
	// KeepRuns is checked against the catalog when it is applied.
	KeepRuns KeepRuns
}

// Check reports every setting that is wrong, each with its fix, before anything is connected.
// release is the application version unless a setting gives another.
func (s Server) Check(e Environment, release string, log *slog.Logger) (Plan, error) {
	engine, engineErr := s.engine()
	queues, queuesErr := s.queues(e, log)
	return Plan{Engine: engine, Temporal: s.Temporal, KeepRuns: s.KeepRuns, Library: durable.Config{
		Schema: s.Database.Schema, Connections: s.Database.PoolSize, PollOnly: s.Database.PollOnly, Queues: queues, Logger: log, Observer: durableotel.Global(),
		Name: s.ExecutorID, Version: s.ApplicationVersion(release),
		Heartbeat: s.Heartbeat.Duration(), DeadAfter: s.DeadAfter.Duration(), CallTimeout: s.Catalog.Platform.CallTimeout.Duration(),
		StepGrace: s.StepGrace.Duration(), AtMostOnceGrace: s.AtMostOnceGrace.Duration(),
	}}, errors.Join(engineErr, queuesErr, s.checkTimes(), s.checkListener(), s.Catalog.Validate())
}

// ApplicationVersion is release, unless a setting gives another.
func (s Server) ApplicationVersion(release string) string {
	return cmp.Or(s.Version, s.DBOSVersion, release)
}

func (s Server) checkTimes() error {
	var faults []error
	for _, length := range []struct {
		variable string
		value    catalog.Seconds
	}{
		{heartbeatVariable, s.Heartbeat},
		{"DATALAYER_DURABLE_STEP_GRACE_SECONDS", s.StepGrace},
		{"DATALAYER_DURABLE_AT_MOST_ONCE_GRACE_SECONDS", s.AtMostOnceGrace},
	} {
		if length.value.Duration() <= 0 {
			faults = append(faults, fmt.Errorf("%s must be more than 0", length.variable))
		}
	}
	if least := missedBeats * s.Heartbeat.Duration(); s.DeadAfter.Duration() < least {
		faults = append(faults, fmt.Errorf(
			"%s is %v, so a worker that is merely slow would lose its runs: raise it to at least %v, which is %d heartbeats, or lower %s",
			deadAfterVariable, s.DeadAfter, least.Seconds(), missedBeats, heartbeatVariable))
	}
	return errors.Join(faults...)
}

func (s Server) checkListener() error {
	var faults []error
	for variable, port := range map[string]*int{PortVariable: &s.Port, AdminPortVariable: &s.Admin.Port, MetricsPortVariable: s.Admin.MetricsPort} {
		if port != nil && (*port < 0 || *port > 65535) {
			faults = append(faults, fmt.Errorf("%s is %d, and must be from 0 to 65535", variable, *port))
		}
	}
	if s.AdminTokens && s.Catalog.Platform.IAMURL == "" {
		faults = append(faults, errors.New("DATALAYER_DURABLE_ADMIN_TOKENS has IAM check each token: set DATALAYER_IAM_URL"))
	}
	return errors.Join(faults...)
}
