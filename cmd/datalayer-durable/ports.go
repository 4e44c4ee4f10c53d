package main

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/admin"
	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/admintoken"
	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/settings"
)

// sidePorts are the ports beside the API's. metrics is nil unless it was asked for.
type sidePorts struct {
	admin, metrics net.Listener
	// token opens the admin port, and removeToken deletes its file.
	token       string
	removeToken func()
}

func listen(host string, port int) (net.Listener, error) {
	return net.Listen("tcp", net.JoinHostPort(strings.Trim(host, "[]"), strconv.Itoa(port)))
}

func (s service) listenOnSidePorts(log *slog.Logger) (ports sidePorts, err error) {
	wanted := s.settings.Admin
	ports.admin, err = listen(settings.Loopback, wanted.Port)
	if err != nil && s.environment[settings.AdminPortVariable] == "" {
		// A second worker on one machine shouldn't need a setting for a port that it may never be asked on.
		log.Warn("the usual admin port is taken, so a free one is used", "error", err)
		ports.admin, err = listen(settings.Loopback, 0)
	}
	if err != nil {
		return ports, fmt.Errorf("%w; %s chooses another port", err, cmp.Or(s.adminPortFlag, settings.AdminPortVariable))
	}
	ports.token = cmp.Or(s.adminToken, rand.Text())
	if ports.removeToken, err = admintoken.FolderOf(s.environment).Keep(ports.adminPort(), ports.token); err != nil {
		// The runs don't need the admin port, so they don't wait for it.
		log.Error("no command can find the admin port's token", "error", err)
	}
	if wanted.MetricsPort != nil {
		if ports.metrics, err = listen(s.settings.Bind, *wanted.MetricsPort); err != nil {
			ports.close()
			return sidePorts{}, fmt.Errorf("%w; %s chooses another port", err, settings.MetricsPortVariable)
		}
	}
	return ports, nil
}

func (p sidePorts) adminPort() int {
	return int(netip.MustParseAddrPort(p.admin.Addr().String()).Port())
}

// link signs a browser in to the console. It is never logged.
func (p sidePorts) link() string { return admintoken.Link(p.adminPort(), p.token) }

func (p sidePorts) close() {
	for _, listener := range []net.Listener{p.admin, p.metrics} {
		if listener != nil {
			_ = listener.Close()
		}
	}
	// Last, so that a command which follows a run finds the server gone, and not its token refused.
	if p.removeToken != nil {
		p.removeToken()
	}
}

// serve answers on the ports until they are closed.
func (p sidePorts) serve(backend api.Backend, metrics http.Handler, callTimeout time.Duration, log *slog.Logger) error {
	adminRoutes, err := admin.Handler(backend, p.token, metrics, callTimeout, log)
	if err != nil {
		return err
	}
	answer := func(name string, listener net.Listener, handler http.Handler) {
		log.Info("serving "+name, "address", listener.Addr())
		go func() {
			if err := newHTTPServer(handler, log).Serve(listener); !errors.Is(err, net.ErrClosed) {
				log.Error("no longer serving "+name, "error", err)
			}
		}()
	}
	answer("the admin port", p.admin, adminRoutes)
	if p.metrics != nil {
		routes := http.NewServeMux()
		routes.Handle("GET /metrics", metrics)
		answer("metrics", p.metrics, routes)
	}
	return nil
}

func newHTTPServer(handler http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{
		Handler: handler, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 2 * time.Minute, IdleTimeout: 2 * time.Minute,
	}
}
