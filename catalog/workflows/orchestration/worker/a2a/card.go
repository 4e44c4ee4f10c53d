package a2a

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
)

const cardPath = "/.well-known/agent-card.json"

type card struct {
	ProtocolVersion     string           `json:"protocolVersion"`
	SupportedInterfaces []agentInterface `json:"supportedInterfaces"`
	// These three are how 0.3 lists its interfaces.
	URL                  string           `json:"url"`
	PreferredTransport   string           `json:"preferredTransport"`
	AdditionalInterfaces []agentInterface `json:"additionalInterfaces"`
	Capabilities         struct {
		Streaming  bool `json:"streaming"`
		Extensions []struct {
			URI    string         `json:"uri"`
			Params map[string]any `json:"params"`
		} `json:"extensions"`
	} `json:"capabilities"`

	found bool
}

type agentInterface struct {
	URL       string `json:"url"`
	Binding   string `json:"protocolBinding"`
	Transport string `json:"transport"`
	Tenant    string `json:"tenant"`
}

// place is where JSON-RPC may be served.
type place struct {
	address *url.URL
	tenant  string
}

// places lists the card's JSON-RPC interfaces, in its order of preference.
func (c card) places() (places []place) {
	for _, offered := range slices.Concat(c.SupportedInterfaces, []agentInterface{{URL: c.URL, Transport: c.PreferredTransport}}, c.AdditionalInterfaces) {
		address, err := url.Parse(offered.URL)
		if err == nil && offered.URL != "" && strings.EqualFold(cmp.Or(offered.Binding, offered.Transport, "JSONRPC"), "JSONRPC") {
			places = append(places, place{address, offered.Tenant})
		}
	}
	return places
}

func samePath(a, b *url.URL) bool {
	return strings.TrimSuffix(a.Path, "/") == strings.TrimSuffix(b.Path, "/")
}

// findCard looks under the endpoint, and then at its origin's root, where the specification has the card. One that is
// found there counts only if it lists the endpoint, since it may be another agent's.
func (a *Adapter) findCard(ctx context.Context) (card, error) {
	endpoint := a.link.Endpoint
	own, err := a.readCard(ctx, endpoint.JoinPath(cardPath))
	if err != nil || own.found || samePath(endpoint, &url.URL{}) || a.onDatalayer() {
		return own, err
	}
	root, err := a.readCard(ctx, endpoint.ResolveReference(&url.URL{Path: cardPath}))
	if err != nil || !slices.ContainsFunc(root.places(), func(p place) bool { return samePath(p.address, endpoint) }) {
		return card{}, ctx.Err() // Whatever else serves the root is no sign that the worker is away.
	}
	return root, nil
}

func (a *Adapter) readCard(ctx context.Context, address *url.URL) (read card, err error) {
	content, err := a.fetch(ctx, http.MethodGet, address, nil)
	if status := rest.StatusOf(err); err != nil && (status == 0 || status > http.StatusInternalServerError) {
		return read, err
	}
	_ = json.Unmarshal(content, &read) // a worker without a readable card is a plain one
	// An RPC handler may answer any path with JSON of its own.
	read.found = gjson.GetBytes(content, "capabilities").Exists() || len(read.places()) > 0
	return read, nil
}

// candidates lists where the worker may listen, likeliest first. Tokens go only to the endpoint's own origin, so of a
// URL in the card only the path is used. A path outside the endpoint's may be another agent's, since an agent behind
// a proxy's prefix does not know that prefix. So it is tried under the endpoint first, and as it stands last of all.
func (a *Adapter) candidates(c card) []place {
	endpoint := a.link.Endpoint
	slashed := endpoint.JoinPath("/")
	bare := *slashed
	bare.Path, bare.RawPath = strings.TrimSuffix(bare.Path, "/"), strings.TrimSuffix(bare.RawPath, "/")

	var named, below, proxied, outside []place
	for _, p := range c.places() {
		onOrigin := *endpoint
		onOrigin.Path, onOrigin.RawPath = cmp.Or(p.address.Path, "/"), p.address.RawPath
		asListed := place{&onOrigin, p.tenant}
		sameHost, inside := strings.EqualFold(p.address.Host, endpoint.Host), strings.HasPrefix(p.address.Path, bare.Path+"/")
		switch {
		case samePath(p.address, endpoint):
			named = append(named, asListed)
		case inside && sameHost:
			below = append(below, asListed)
		case inside:
			proxied = append(proxied, asListed)
		default:
			proxied = append(proxied, place{endpoint.JoinPath(p.address.EscapedPath()), p.tenant})
			if sameHost {
				outside = append(outside, asListed)
			}
		}
	}
	tenant := ""
	if listed := slices.Concat(named, below, proxied); len(listed) > 0 {
		tenant = listed[0].tenant
	}
	return slices.Concat(named, below, []place{{slashed, tenant}, {&bare, tenant}}, proxied, outside)
}

// probe asks for a task that can't exist, to learn where the worker listens and
// which method names it knows without risking the objective on a guess.
func (a *Adapter) probe(ctx context.Context, c card) {
	var err error
	for _, a.rpc = range a.candidates(c) {
		_, err = a.callTask(ctx, hybrid.get, uuid.NewString())
		if status := rest.StatusOf(err); status != http.StatusNotFound && status != http.StatusMethodNotAllowed && status/100 != 3 {
			break
		}
	}
	switch {
	case hasCode(err, worker.MethodNotFound, versionNotSupported):
		a.dialect = v1
	case strings.HasPrefix(c.ProtocolVersion, "0."), c.ProtocolVersion == "" && c.SupportedInterfaces == nil:
		a.dialect = v03
	}
}
