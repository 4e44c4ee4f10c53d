// Package solr reads and writes the platform's Solr collections. Code names fields as fields.json does, and a
// deployment can replace the stored names.
package solr

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"sync"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// Settings names the settings that say where Solr is, for messages.
const Settings = "DATALAYER_SOLR_ZK_HOST (or DATALAYER_SOLR_URL)"

// Config says where Solr is.
type Config struct {
	// URL is a node's base URL, ending in /solr. It wins over ZooKeeper.
	URL string
	// ZooKeeper is host:port[,host:port...][/chroot].
	ZooKeeper string
	Username  string
	Password  rest.Secret
	Mapping   Mapping
}

// Client is a Solr cluster.
type Client struct {
	config Config
	http   *rest.Client

	mu   sync.Mutex
	node string // found through ZooKeeper, and kept until a call to it fails
}

// New makes a client. It connects to nothing until it is used.
func New(http *rest.Client, config Config) *Client { return &Client{config: config, http: http} }

// Configured reports whether there is a Solr to talk to.
func (c *Client) Configured() bool { return c.config.URL != "" || c.config.ZooKeeper != "" }

// Require is nil if there is a Solr, and otherwise names the settings and what they are needed for.
func (c *Client) Require(neededFor string) error {
	if c.Configured() {
		return nil
	}
	return catalog.MissingSetting(Settings, neededFor)
}

// Mapping is the mapping in use.
func (c *Client) Mapping() Mapping { return c.config.Mapping }

// Do sends a request to a live node. Its path starts at /solr, as in /mcp-tasks/select. Only a conflict is final:
// a node that is starting answers 404, and a wrong schema or password can be put right while the run waits.
func (c *Client) Do(ctx context.Context, req rest.Request, out any) error {
	node, err := c.liveNode(ctx)
	if err != nil {
		return err
	}
	service := rest.Service{Client: c.http, Name: "Solr", URL: node, Setting: Settings, KeyScheme: "Basic"}
	if c.config.Username != "" {
		service.Key = rest.Secret(base64.StdEncoding.EncodeToString([]byte(c.config.Username + ":" + string(c.config.Password))))
	}
	err = service.Do(ctx, req, out)
	if rest.StatusOf(err) == http.StatusConflict {
		return fmt.Errorf("%w: %s", ErrConflict, err.Error())
	}
	if err != nil {
		c.remember("")
	}
	return catalog.Transient(err)
}

func (c *Client) remember(node string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.node = node
}

func (c *Client) liveNode(ctx context.Context) (string, error) {
	if c.config.URL != "" || c.config.ZooKeeper == "" {
		return c.config.URL, nil
	}
	c.mu.Lock()
	node := c.node
	c.mu.Unlock()
	if node != "" {
		return node, nil
	}
	ctx, stop := context.WithTimeout(ctx, c.http.Timeout)
	defer stop()
	node, err := discover(ctx, c.config.ZooKeeper)
	if err != nil {
		return "", fmt.Errorf("finding Solr through ZooKeeper at %s: %w", c.config.ZooKeeper, err)
	}
	c.remember(node)
	return node, nil
}
