package orchestration

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/store"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
)

// trace opens the spans of one dispatch or re-attach. A span can't outlive its
// process, so the execution's is opened anew around each attempt's.
func (a *attempt) trace(ctx context.Context, operation worker.Operation) (context.Context, func()) {
	tracer := otel.Tracer(store.Scope)
	ctx, outer := tracer.Start(ctx, "orchestration.execution")
	ctx, inner := tracer.Start(ctx, "orchestration.attempt", trace.WithSpanKind(trace.SpanKindClient))
	return ctx, func() {
		e := a.execution()
		shared := []attribute.KeyValue{attribute.String("usage_account_uid", a.AccountUID)}
		for name, value := range map[string]string{
			"root_execution_id": e.RootID, "parent_execution_id": string(e.ParentID), "execution_id": e.ID, "attempt_id": a.id,
			"agent_id": e.Agent.ID, "session_id": string(e.Agent.SessionID), "protocol": string(e.Agent.Protocol), "capability": e.Agent.Capability,
		} {
			if value != "" {
				shared = append(shared, attribute.String("orchestration."+name, value))
			}
		}
		inner.SetAttributes(shared...)
		inner.SetAttributes(attribute.String("orchestration.operation", string(operation)), attribute.Int("orchestration.attempt_number", a.number))
		inner.End()
		outer.SetAttributes(shared...)
		outer.SetAttributes(attribute.Int("orchestration.depth", e.Depth), attribute.String("orchestration.state", string(e.Status)))
		if e.Error != nil {
			outer.SetStatus(codes.Error, string(e.Error.Code))
		}
		outer.End()
	}
}
