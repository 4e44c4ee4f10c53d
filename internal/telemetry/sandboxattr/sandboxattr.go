// Package sandboxattr names a sandbox on spans. It is apart from package telemetry so that a workflow links no engine.
package sandboxattr

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
)

// Key is the attribute that holds a sandbox's uid.
const Key = attribute.Key("durable.sandbox_uid")

// Set names the sandbox on the span of a step that has only just learnt it.
func Set(ctx context.Context, uid string) { trace.SpanFromContext(ctx).SetAttributes(Key.String(uid)) }
