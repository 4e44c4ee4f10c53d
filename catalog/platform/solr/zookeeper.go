package solr

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"
)

const lookupTimeout = 3 * time.Second

// resolve returns the addresses of the servers whose names resolve. The ZooKeeper client gives up if any one does
// not, as is usual in Kubernetes while that server's pod is down.
func resolve(ctx context.Context, servers []string) ([]string, error) {
	ctx, stop := context.WithTimeout(ctx, lookupTimeout)
	defer stop()
	found, failures := make([][]string, len(servers)), make([]error, len(servers))
	var lookups sync.WaitGroup
	for i, server := range zk.FormatServers(servers) {
		lookups.Go(func() {
			host, port, err := net.SplitHostPort(server)
			if err == nil {
				found[i], err = net.DefaultResolver.LookupHost(ctx, host)
			}
			for j, address := range found[i] {
				found[i][j] = net.JoinHostPort(address, port)
			}
			failures[i] = err
		})
	}
	lookups.Wait()
	if addresses := slices.Concat(found...); len(addresses) > 0 {
		return addresses, nil
	}
	return nil, errors.Join(failures...)
}

type quiet struct{}

func (quiet) Printf(string, ...any) {}

// discover picks any live node: each one forwards a request to the shard that it concerns.
func discover(ctx context.Context, address string) (string, error) {
	hosts, root, _ := strings.Cut(strings.ReplaceAll(address, " ", ""), "/")
	servers, err := resolve(ctx, strings.Split(hosts, ","))
	if err != nil {
		return "", err
	}
	conn, _, err := zk.Connect(servers, 10*time.Second, zk.WithLogger(quiet{}))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)() // its calls take no context

	nodes, _, err := conn.Children(path.Join("/", root, "live_nodes"))
	if err != nil {
		return "", err
	}
	if len(nodes) == 0 {
		return "", errors.New("no Solr node is live")
	}
	properties := struct {
		Scheme string `json:"urlScheme"`
	}{Scheme: "http"}
	content, _, err := conn.Get(path.Join("/", root, "clusterprops.json"))
	if err == nil && len(content) > 0 {
		err = json.Unmarshal(content, &properties)
	}
	if err != nil && !errors.Is(err, zk.ErrNoNode) {
		return "", fmt.Errorf("reading clusterprops.json: %w", err)
	}
	return nodeURL(properties.Scheme, nodes[rand.IntN(len(nodes))]) //nolint:gosec // spreads the load
}

// nodeURL reads a live node's name, which is host:port, an underscore, and the escaped context path.
func nodeURL(scheme, name string) (string, error) {
	cut := strings.LastIndex(name, "_")
	if cut < 0 {
		return "", fmt.Errorf("%q is not the name of a Solr node", name)
	}
	contextPath, err := url.QueryUnescape(name[cut+1:])
	return strings.TrimSuffix(scheme+"://"+name[:cut]+"/"+contextPath, "/"), err
}
