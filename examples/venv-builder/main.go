// Venv-builder is a working environment builder: it locks a specification's Python packages by hash,
// installs them into a virtual environment in a local folder, and smoke-tests it. Every variant gets the
// same kind of artifact. It needs Python with pip 23 or later.
//
//	go build -o bin/venv-builder ./examples/venv-builder
//	export DATALAYER_DURABLE_BUILDER=$PWD/bin/venv-builder
//	export DATALAYER_BUILDER_ROOT=$PWD/environments   # where the environments go
//	export DATALAYER_BUILDER_PYTHON=python3           # the default
//
// docs/workflows/environments.md describes the protocol.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/datalayer/datalayer-durable/catalog/workflows/environments/builder"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	response, err := answer(ctx)
	stop()
	if err != nil {
		failure, ok := errors.AsType[*builder.Error](err)
		if !ok {
			failure = refusal(builder.CodeProviderError, "%v", err)
		}
		response = builder.Response{Error: failure}
	}
	if err := json.NewEncoder(os.Stdout).Encode(response); err != nil {
		log.Fatal(err)
	}
}

func answer(ctx context.Context) (response builder.Response, err error) {
	var request builder.Request
	if err := json.NewDecoder(os.Stdin).Decode(&request); err != nil {
		return response, fmt.Errorf("reading the request: %w", err)
	}
	if request.Protocol != builder.Protocol {
		return response, fmt.Errorf("this builder speaks protocol %d, not %d", builder.Protocol, request.Protocol)
	}
	root := os.Getenv("DATALAYER_BUILDER_ROOT")
	if !filepath.IsAbs(root) {
		return response, errors.New("DATALAYER_BUILDER_ROOT must be the absolute path of a folder for the environments")
	}
	python := interpreter(cmp.Or(os.Getenv("DATALAYER_BUILDER_PYTHON"), "python3"))

	switch request.Operation {
	case builder.Resolve:
		response.Lock, err = resolve(ctx, python, request)
	case builder.Build:
		response.Artifact, err = venvFor(root, request).build(ctx, python, request)
	default:
		return answerAboutArtifact(ctx, root, request)
	}
	return response, err
}

func answerAboutArtifact(ctx context.Context, root string, request builder.Request) (response builder.Response, err error) {
	environment, err := venvOf(root, request.Artifact)
	if err != nil {
		return response, err
	}
	switch request.Operation {
	case builder.Attest:
		// Nothing is scanned or signed here. The lock lists what was installed.
		response.Attestation = &builder.Attestation{SBOMRef: fileURL(environment.lockFile())}
	case builder.SmokeTest:
		response.Validation, err = environment.smokeTest(ctx, request.LockText)
	case builder.Exists:
		response.Exists = new(environment.complete())
	case builder.Delete:
		err = os.RemoveAll(string(environment))
	default:
		err = refusal(builder.CodeCapabilityUnsupported, "unknown operation %q", request.Operation)
	}
	return response, err
}

func refusal(code, format string, args ...any) *builder.Error {
	return &builder.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}
