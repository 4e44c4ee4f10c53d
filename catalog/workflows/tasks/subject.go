package tasks

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
)

// Subject is what a task is about, which clients list tasks by. Its keys are those of the workflows' arguments.
type Subject struct {
	NotebookUID   string `json:"notebook_uid"`
	CellID        string `json:"cell_id"`
	SandboxUID    string `json:"sandbox_uid"`
	RuntimeName   string `json:"runtime_name"`
	OperationUID  string `json:"operation_uid"`
	AttachmentUID string `json:"attachment_uid"`
	ApprovalUID   string `json:"approval_uid"`
	OrgUID        string `json:"org_uid"`
	Traceparent   string `json:"traceparent"`
}

// subjectOf reads what it can of the arguments. With no trace among them, the task's is that of the call that started it.
func subjectOf(run catalog.Run) (subject Subject) {
	_ = json.Unmarshal(run.Arguments, &subject)
	subject.Traceparent = cmp.Or(subject.Traceparent, run.Labels["traceparent"])
	return subject
}

// Fields are the row's fields that the subject has a value for.
func (s Subject) Fields() solr.Fields {
	// A runtime's name is its uid behind a prefix that says who launched it.
	sandboxUID := s.RuntimeName[strings.LastIndex(s.RuntimeName, "-")+1:]
	fields := solr.Fields{}
	for name, value := range map[string]string{
		"notebook_uid": s.NotebookUID, "cell_id": s.CellID, "sandbox_uid": cmp.Or(s.SandboxUID, sandboxUID), "operation_uid": s.OperationUID,
		"attachment_uid": s.AttachmentUID, "approval_uid": s.ApprovalUID, "org_uid": s.OrgUID, "trace_id": s.traceID(),
	} {
		if value != "" {
			fields[name] = rest.Cut(value, maxShortField)
		}
	}
	return fields
}

// traceID is empty if the traceparent is missing or malformed.
func (s Subject) traceID() string {
	carrier := propagation.MapCarrier{"traceparent": strings.ToLower(s.Traceparent)}
	if span := trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier)); span.IsValid() {
		return span.TraceID().String()
	}
	return ""
}

// subject adds what the run's steps have found out to what its arguments say.
func (t tracker[A]) subject(call *catalog.Call) Subject {
	subject := subjectOf(call.Run)
	if t.Learn != nil {
		t.Learn(call, &subject)
	}
	return subject
}
