package settings

import "strconv"

// ForDev adds the dev command's flags, and its own defaults, to e. A flag that is nil or empty was not given.
func (e Environment) ForDev(port *int, jupyterURL string) Environment {
	e.setDefault("DATALAYER_DURABLE_BIND", Loopback)
	if port != nil {
		e[PortVariable] = strconv.Itoa(*port)
	}
	if jupyterURL != "" {
		e["DATALAYER_DURABLE_JUPYTER_URL"] = jupyterURL
	}
	if e["DATALAYER_SOLR_URL"] == "" && e["DATALAYER_SOLR_ZK_HOST"] == "" {
		e.setDefault("DATALAYER_DURABLE_PROJECTION", "none")
	}
	// Someone who kills the server to see it recover shouldn't have to wait half a minute.
	if e[heartbeatVariable] == "" && e[deadAfterVariable] == "" {
		e[heartbeatVariable], e[deadAfterVariable] = "1", "5"
	}
	return e
}
