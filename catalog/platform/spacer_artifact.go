package platform

import (
	"context"
	"encoding/json"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// CreateArtifact is [Spacer.CreateNotebook] or [Spacer.CreateDocument], with metadata that says where the item came
// from. kind is notebook or document.
func (s Spacer) CreateArtifact(ctx context.Context, as rest.Auth, kind string, item Item, metadata map[string]string) (string, error) {
	encoded, err := json.Marshal(metadata)
	if err != nil {
		return "", err
	}
	req := item.request(as, "/lexicals", "documentType", "lexical", ".json")
	if kind == "notebook" {
		req = item.request(as, "/notebooks", "notebookType", "jupyter", ".ipynb")
	}
	req.Form.Set("metadata", string(encoded))
	return s.uid(ctx, req, kind)
}
