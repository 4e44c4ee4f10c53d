package platform

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// Spacer keeps notebooks and documents. It is always called as a person.
type Spacer struct{ rest.Service }

// Space returns the uid of the account's benchmarks or orchestration space, which is made on first use.
func (s Spacer) Space(ctx context.Context, as rest.Auth, variant, accountUID string) (string, error) {
	req := rest.Request{Method: http.MethodGet, Path: rest.Path("/spaces/%s", variant), As: as}
	if accountUID != "" {
		req.Query = url.Values{"account_uid": {accountUID}}
	}
	return s.uid(ctx, req, "space")
}

// Item is a new notebook or document.
type Item struct {
	SpaceUID    string
	Name        string
	Description string
	Content     []byte
}

// CreateNotebook stores an nbformat document and returns its uid. It is not safe to repeat.
func (s Spacer) CreateNotebook(ctx context.Context, as rest.Auth, item Item) (string, error) {
	return s.uid(ctx, item.request(as, "/notebooks", "notebookType", "jupyter", ".ipynb"), "notebook")
}

// CreateDocument stores a Lexical document and returns its uid. It is not safe to repeat.
func (s Spacer) CreateDocument(ctx context.Context, as rest.Auth, item Item) (string, error) {
	return s.uid(ctx, item.request(as, "/lexicals", "documentType", "lexical", ".json"), "document")
}

func (i Item) request(as rest.Auth, path, typeField, itemType, extension string) rest.Request {
	return rest.Request{
		Method: http.MethodPost, Path: path, As: as,
		Form: url.Values{"spaceId": {i.SpaceUID}, "name": {i.Name}, "description": {i.Description}, typeField: {itemType}},
		File: &rest.File{Field: "file", Name: "content" + extension, Content: i.Content},
	}
}

func (s Spacer) uid(ctx context.Context, req rest.Request, key string) (string, error) {
	var answer map[string]json.RawMessage
	if err := s.Do(ctx, req, &answer); err != nil {
		return "", err
	}
	var record identified
	if json.Unmarshal(answer[key], &record) != nil || cmp.Or(record.UID, record.ID) == "" {
		return "", fmt.Errorf("the answer of Spacer to %s %s has no %s", req.Method, req.Path, key)
	}
	return cmp.Or(record.UID, record.ID), nil
}

type identified struct {
	ID  string `json:"id"`
	UID string `json:"uid"`
}

// Notebook reads a notebook's nbformat document. It is empty for a notebook that was never saved.
func (s Spacer) Notebook(ctx context.Context, as rest.Auth, uid string) (json.RawMessage, error) {
	var answer struct {
		Notebook struct {
			Model string `json:"model_s"`
		} `json:"notebook"`
	}
	err := s.Do(ctx, rest.Request{Method: http.MethodGet, Path: rest.Path("/notebooks/%s", uid), As: as}, &answer)
	return json.RawMessage(answer.Notebook.Model), err
}

// SaveNotebook replaces a notebook's nbformat document. It tries once: sent later, the document could undo an edit.
func (s Spacer) SaveNotebook(ctx context.Context, as rest.Auth, uid string, nbformat any) error {
	return s.Do(ctx, rest.Request{
		Method: http.MethodPut, Path: rest.Path("/notebooks/%s/model", uid), JSON: map[string]any{"nbformat": nbformat}, As: as, Once: true,
	}, nil)
}
