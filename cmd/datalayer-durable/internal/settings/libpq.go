package settings

import (
	"maps"
	"slices"
)

// libpqOnly holds the URL parameters that libpq knows and pgx doesn't, which pgx would send to the server as
// settings. Each says whether a value can be ignored without changing where, or how safely, we connect.
var libpqOnly = map[string]func(value string) bool{
	"fallback_application_name": always,
	"gssdelegation":             always,
	"gsslib":                    always,
	"keepalives":                always,
	"keepalives_count":          always,
	"keepalives_idle":           always,
	"keepalives_interval":       always,
	"load_balance_hosts":        always,
	"sslcompression":            always,
	"tcp_user_timeout":          always,

	"gssencmode": oneOf("", "disable", "prefer"),
	// Go speaks TLS 1.2 and 1.3.
	"ssl_min_protocol_version": oneOf("", "TLSv1", "TLSv1.1", "TLSv1.2"),
	"ssl_max_protocol_version": oneOf("", "TLSv1.3"),

	"hostaddr":    oneOf(""),
	"requirepeer": oneOf(""),
	"requiressl":  oneOf("", "0"),
	"sslcrl":      oneOf(""),
	"sslcrldir":   oneOf(""),
}

func always(string) bool { return true }

func oneOf(values ...string) func(string) bool {
	return func(value string) bool { return slices.Contains(values, value) }
}

// dropLibpqOnly removes the parameters that are harmless to ignore, and names the others that only libpq knows.
func dropLibpqOnly(parameters map[string]string) (refused []string) {
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		switch harmless, known := libpqOnly[name]; {
		case !known:
		case harmless(parameters[name]):
			delete(parameters, name)
		default:
			refused = append(refused, name)
		}
	}
	return refused
}
