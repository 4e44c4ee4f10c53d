package export

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// KeyVariable holds the key that exports are sent under, as a Bearer token.
const KeyVariable = "DATALAYER_OTEL_API_KEY"

const (
	protocolGRPC = "grpc"
	protocolHTTP = "http/protobuf"
	grpcPort     = "4317"
)

// signal is traces, metrics or logs.
type signal string

// destination is where one signal is sent. It is nil for a signal that is not exported.
type destination struct {
	signal  signal
	url     string
	grpc    bool
	headers map[string]string
}

// Environment is the process's variables, trimmed. The SDK reads the rest of OTEL_* itself.
type Environment map[string]string

// setting returns the signal's own variable if it is set, and otherwise the one for all signals.
func (e Environment) setting(s signal, name string) (variable, value string, own bool) {
	variable = "OTEL_EXPORTER_OTLP_" + strings.ToUpper(string(s)) + "_" + name
	if own = e[variable] != ""; !own {
		variable = "OTEL_EXPORTER_OTLP_" + name
	}
	return variable, e[variable], own
}

// destination is nil without an endpoint: the standard default, localhost, would only fail.
func (e Environment) destination(s signal) (*destination, error) {
	exporter := "OTEL_" + strings.ToUpper(string(s)) + "_EXPORTER"
	variable, endpoint, own := e.setting(s, "ENDPOINT")
	switch choice := strings.ToLower(e[exporter]); {
	case choice == "none" || choice == "prometheus" && s == "metrics" || strings.EqualFold(e["OTEL_SDK_DISABLED"], "true"):
		return nil, nil
	case choice != "" && choice != "otlp":
		return nil, fmt.Errorf("%s is %q, and must be otlp or none", exporter, e[exporter])
	case endpoint == "":
		return nil, nil
	}
	address, err := url.Parse(endpoint)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, fmt.Errorf("%s must be a URL that starts with https://, or http:// for no TLS", variable)
	}

	d := &destination{signal: s}
	switch variable, protocol, _ := e.setting(s, "PROTOCOL"); strings.ToLower(protocol) {
	case "":
		d.grpc = address.Port() == grpcPort
	case protocolGRPC:
		d.grpc = true
	case protocolHTTP, "http":
	default:
		return nil, fmt.Errorf("%s is %q, and must be %s or %s", variable, protocol, protocolGRPC, protocolHTTP)
	}
	switch {
	case d.grpc:
		address.Path = ""
	case !own:
		address = address.JoinPath("v1", string(s))
	default:
		address.Path = cmp.Or(address.Path, "/")
	}
	d.url = address.String()
	d.headers, err = e.headers(s)
	return d, err
}

// headers adds the key to the standard headers, which an exporter ignores once it is given any.
func (e Environment) headers(s signal) (map[string]string, error) {
	headers := map[string]string{}
	if key := e[KeyVariable]; key != "" {
		headers["authorization"] = "Bearer " + key
	}
	variable, list, _ := e.setting(s, "HEADERS")
	for pair := range strings.SplitSeq(list, ",") {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		name, escaped, found := strings.Cut(pair, "=")
		value, err := url.PathUnescape(strings.TrimSpace(escaped))
		if name = strings.ToLower(strings.TrimSpace(name)); !found || name == "" || err != nil {
			return nil, errors.New(variable + " must be name=value pairs, percent-encoded and separated by commas")
		}
		headers[name] = value
	}
	return headers, nil
}
