package settings

import (
	"errors"
	"fmt"
)

// The engines.
const (
	EnginePostgres = "postgres"
	EngineTemporal = "temporal"
	EngineNone     = "none"
	// engineDBOS is the name that existing charts, and the gateway, have for EnginePostgres.
	engineDBOS = "dbos"
)

// OnTemporal reports whether the engine is Temporal, without checking any other setting.
func (s Server) OnTemporal() bool { return normalise(s.Engine) == EngineTemporal }

// engine names the engine that the settings choose, and checks the settings that only it reads.
func (s Server) engine() (string, error) {
	_, url := s.Database.Source()
	switch name := normalise(s.Engine); {
	case name == EngineNone:
		return EngineNone, nil
	case name == EngineTemporal && s.KeepRuns != "":
		return "", fmt.Errorf("%s has no effect on Temporal, where the namespace says how long runs are kept: unset it", keepVariable)
	case name == EngineTemporal:
		return EngineTemporal, s.Temporal.Validate()
	case name == "" && url == "":
		return "", errors.New("no engine is chosen: set DATALAYER_DURABLE_DATABASE_URL to a PostgreSQL URL, " +
			"or DATALAYER_DURABLE_ENGINE=none to keep nothing, or run `datalayer-durable dev`, which brings its own PostgreSQL")
	case name == "" || name == EnginePostgres || name == engineDBOS:
		_, err := s.Database.PoolConfig()
		return EnginePostgres, err
	default:
		return "", fmt.Errorf("DATALAYER_DURABLE_ENGINE is %q, and must be postgres (or dbos, which means the same), temporal or none", s.Engine)
	}
}

// GatewayName is the engine's name as the gateway knows it.
func (p Plan) GatewayName() string {
	if p.Engine == EnginePostgres {
		return engineDBOS
	}
	return p.Engine
}
