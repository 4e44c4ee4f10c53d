// Package workflows lists every workflow of the catalog.
package workflows

import (
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/workflows/agent"
	"github.com/datalayer/datalayer-durable/catalog/workflows/approval"
	"github.com/datalayer/datalayer-durable/catalog/workflows/contents"
	"github.com/datalayer/datalayer-durable/catalog/workflows/environments"
	"github.com/datalayer/datalayer-durable/catalog/workflows/evals"
	"github.com/datalayer/datalayer-durable/catalog/workflows/notebook"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration"
	"github.com/datalayer/datalayer-durable/catalog/workflows/sandbox"
)

// Settings are all that the workflows read from the environment.
type Settings struct {
	Platform      platform.Settings
	Orchestration orchestration.Settings
	Environments  environments.Settings
	// NamesFile is the path of a [catalog.NamesFile].
	NamesFile string `env:"DATALAYER_DURABLE_NAMES_FILE"`
}

// Validate names each setting that is wrong, and the fix.
func (s Settings) Validate() error {
	_, err := New(s, slog.New(slog.DiscardHandler))
	return err
}

// Catalog is the workflows, with the clients that they call.
type Catalog struct {
	Entries       []*catalog.Entry
	Platform      *platform.Platform
	Orchestration *orchestration.Workflow
	// Names is the content of Settings.NamesFile.
	Names catalog.NamesFile
}

// New builds the catalog. It connects to nothing.
func New(settings Settings, log *slog.Logger) (*Catalog, error) {
	p, err := platform.New(settings.Platform, log)
	if err != nil {
		return nil, err
	}
	executions, err := orchestration.New(p, settings.Orchestration)
	if err != nil {
		return nil, err
	}
	c := &Catalog{Platform: p, Orchestration: executions, Entries: []*catalog.Entry{
		notebook.Workflow(p),
		sandbox.Workflow(p),
		contents.Workflow(p),
		approval.Workflow(p),
		agent.Workflow(p),
		agent.Scheduled(p),
		evals.Workflow(p),
		executions.Entry(),
		environments.BuildWorkflow(p, settings.Environments),
		environments.RetentionWorkflow(p, settings.Environments),
	}}
	missing := lacking(p)
	for _, entry := range c.Entries {
		entry.Lacks = catalog.AllMissing(missing[entry.Name]...)
	}
	if path := strings.TrimSpace(settings.NamesFile); path != "" {
		if err := c.loadNames(path); err != nil {
			return nil, fmt.Errorf("%s: %w", catalog.NamesSetting, err)
		}
	}
	return c, nil
}

func (c *Catalog) loadNames(path string) error {
	content, err := os.ReadFile(path) //nolint:gosec // the operator names the file
	if err != nil {
		return err
	}
	if c.Names, err = catalog.ParseNames(content, c.Entries); err != nil {
		return err
	}
	for _, entry := range c.Entries {
		entry.CallerNames = c.Names.For(entry)
	}
	return nil
}

// Close drops idle connections.
func (c *Catalog) Close() { c.Platform.Close() }

// Queues is each queue's default number of slots in one process. A waiting run holds none.
func Queues() map[string]int {
	return map[string]int{
		notebook.Queue:      64,
		sandbox.Queue:       64,
		contents.Queue:      32,
		approval.Queue:      256,
		agent.Queue:         32,
		evals.Queue:         4,
		orchestration.Queue: 8,
		environments.Queue:  4,
	}
}
