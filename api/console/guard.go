package console

import (
	"encoding/json"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/api/wire"
)

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// Guard keeps other sites in the operator's browser from reading or driving next. The console has it
// already; use it for routes that you serve beside it. hosts is as in [Config].
func Guard(hosts []string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		switch {
		case !knownHost(hosts, r.Host):
			// A site that points its own name at this address would otherwise be of the same origin.
			refuse(w, http.StatusForbidden, "the console is not served under this host name; use localhost, or one that it is configured with")
		case fromAnotherSite(r):
			refuse(w, http.StatusForbidden, "the console takes no requests from other sites")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func knownHost(hosts []string, authority string) bool {
	name := hostName(authority)
	if address, err := netip.ParseAddr(name); name == "localhost" || err == nil && address.IsLoopback() {
		return true
	}
	return slices.ContainsFunc(hosts, func(host string) bool { return name != "" && hostName(host) == name })
}

func hostName(authority string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: strings.TrimSpace(authority)}).Hostname()), ".")
}

// fromAnotherSite is false for a program such as curl, which sends neither header.
func fromAnotherSite(r *http.Request) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return false
	case "":
		origin := r.Header.Get("Origin")
		parsed, err := url.Parse(origin)
		return origin != "" && (err != nil || !strings.EqualFold(parsed.Host, r.Host))
	default:
		// A link to the page, as in an alert, changes nothing, and its site can't read what opens.
		return r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Dest") != "document" || strings.Trim(r.URL.Path, "/") != ""
	}
}

func refuse(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(wire.Problem{Detail: detail}) // It fails only if the caller has gone.
}
