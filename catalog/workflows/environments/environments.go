// Package environments holds EnvironmentBuildWorkflow and EnvironmentsRetentionWorkflow. The records are
// Runtimes', and whatever touches a provider is done by an external program; see package builder.
package environments

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/workflows/environments/builder"
)

// The workflows' names, and their queue.
const (
	BuildName     = "EnvironmentBuildWorkflow"
	RetentionName = "EnvironmentsRetentionWorkflow"
	Queue         = "environments"
)

const (
	heartbeat      = 30 * time.Second
	defaultTimeout = time.Hour
	builderSetting = "DATALAYER_DURABLE_BUILDER"
)

// longRetry rides out a minute or two without Runtimes, which would otherwise waste a long build.
var longRetry = catalog.Retry{Attempts: 9}

// Settings configures both workflows.
type Settings struct {
	// Builder is the path or name of the builder program. Without one, starts are refused.
	Builder string `env:"DATALAYER_DURABLE_BUILDER"`
	// BuilderTimeout bounds one operation of the builder. The default is an hour.
	BuilderTimeout catalog.Seconds `env:"DATALAYER_DURABLE_BUILDER_TIMEOUT"`
	// RetentionDeletes lets retention delete. By default it only reports what it would delete.
	RetentionDeletes bool `env:"DATALAYER_DURABLE_RETENTION_DELETE"`
}

// steps is what the steps of both workflows share.
type steps struct {
	platform *platform.Platform
	registry registry
	program  builder.Program
	deletes  bool
}

func newSteps(p *platform.Platform, settings Settings) steps {
	internal := p.Runtimes.Service
	internal.Key = p.Settings.RuntimesInternalAPIKey
	return steps{
		platform: p, registry: registry{internal}, deletes: settings.RetentionDeletes,
		program: builder.Program{Path: strings.TrimSpace(settings.Builder), Timeout: cmp.Or(settings.BuilderTimeout.Duration(), defaultTimeout)},
	}
}

// ready looks at settings only: the pod that takes a start need not be one that has the program.
func (s steps) ready() error {
	const neededFor = "building and collecting environments"
	return catalog.AllMissing(
		catalog.RequireSetting(s.program.Path, builderSetting, neededFor), s.registry.Require(neededFor),
		catalog.RequireSetting(s.registry.Key, "DATALAYER_DURABLE_RUNTIMES_API_KEY", neededFor),
	)
}

// installed is whether this worker can run the builder.
func (s steps) installed() error {
	if err := s.ready(); err != nil {
		return err
	}
	if _, err := exec.LookPath(s.program.Path); err != nil {
		return catalog.Refusal(catalog.CodeNotConfigured, "%s names no program that this worker can run: %v", builderSetting, err)
	}
	return nil
}

// ask runs one operation, with the owner's credentials for the variant's provider.
func (s steps) ask(ctx context.Context, request builder.Request, log io.Writer) (response builder.Response, err error) {
	if err := s.installed(); err != nil {
		return response, err
	}
	if request.Provider, err = s.providerCredentials(ctx, request.Variant, request.OwnerUID); err != nil {
		return response, err
	}
	response, err = s.program.Run(ctx, request, log)
	if failure, ok := errors.AsType[*builder.Error](err); ok {
		return response, catalog.Refusal(failure.Code, "%s", clip(failure.Message))
	}
	return response, err
}

// failedWith reports whether err is a refusal with this code.
func failedWith(err error, code string) bool {
	failure, ok := catalog.AsRefusal(err)
	return ok && failure.Code == code
}

func clip(message string) string { return fmt.Sprintf("%.2000s", message) }
