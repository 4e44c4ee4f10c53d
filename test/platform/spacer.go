package platform

import (
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"sync"
)

// Spacer keeps notebooks and documents.
type Spacer struct {
	*Service

	mu    sync.Mutex
	items []*Item
}

// Item is a notebook or a document.
type Item struct {
	// Kind is notebook or document.
	Kind                             string
	UID, Owner, Space, Name, Content string
}

func newSpacer(p *Platform) *Spacer {
	s := &Spacer{Service: p.NewService("spacer", "/api/spacer/v1")}
	for _, variant := range []string{"benchmarks", "orchestration"} {
		s.Handle("GET /spaces/"+variant, Person, func(r *Request) Reply {
			account := r.URL.Query().Get("account_uid")
			return Success("space", Object{"uid": "space-" + variant, "variant": variant, "account_uid": account})
		})
	}
	s.Handle("POST /notebooks", Person, locked(&s.mu, s.create("notebook", "notebookType", "jupyter")))
	s.Handle("POST /lexicals", Person, locked(&s.mu, s.create("document", "documentType", "lexical")))
	s.Handle("GET /notebooks/{uid}", Person, s.owned("notebook", read))
	s.Handle("GET /lexicals/{uid}", Person, s.owned("document", read))
	s.Handle("PUT /notebooks/{uid}/model", Person, s.owned("notebook", func(r *Request, item *Item) Reply {
		var body struct {
			Notebook json.RawMessage `json:"nbformat"`
		}
		if broken := r.Decode(&body, "nbformat"); broken != nil {
			return broken
		}
		item.Content = string(body.Notebook)
		return JSON(http.StatusOK, Object{"success": true})
	}))
	return s
}

func read(_ *Request, item *Item) Reply {
	return Success(item.Kind, Object{"uid": item.UID, "name_t": item.Name, "model_s": item.Content})
}

func (s *Spacer) create(kind, typeField, itemType string) Route {
	return func(r *Request) Reply {
		file, _, err := r.FormFile("file")
		if err != nil || r.FormValue("spaceId") == "" || r.FormValue("name") == "" || r.FormValue(typeField) != itemType {
			return r.Violation("it needs a multipart body with spaceId, name, %s=%s and a file", typeField, itemType)
		}
		defer file.Close()
		content, err := io.ReadAll(file)
		if err != nil || !json.Valid(content) {
			return r.Violation("the file is not JSON")
		}
		item := &Item{Kind: kind, UID: rand.Text(), Owner: r.User, Space: r.FormValue("spaceId"), Name: r.FormValue("name"), Content: string(content)}
		s.items = append(s.items, item)
		return Success(kind, Object{"id": "id-" + item.UID, "uid": item.UID, "name_t": item.Name})
	}
}

func (s *Spacer) owned(kind string, route func(*Request, *Item) Reply) Route {
	return locked(&s.mu, func(r *Request) Reply {
		at := slices.IndexFunc(s.items, func(item *Item) bool { return item.Kind == kind && item.UID == r.PathValue("uid") })
		switch {
		case at < 0:
			return Detail(http.StatusNotFound, "no such "+kind)
		case s.items[at].Owner != r.User:
			return Detail(http.StatusForbidden, "not your "+kind)
		default:
			return route(r, s.items[at])
		}
	})
}

// Add stores an item.
func (s *Spacer) Add(item Item) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.items = append(s.items, &item)
}

// Items is everything stored, oldest first.
func (s *Spacer) Items() []Item {
	s.mu.Lock()
	defer s.mu.Unlock()
	return copies(s.items)
}

// Edit changes an item's content, as a person would.
func (s *Spacer) Edit(uid string, edit func(content string) string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	item := s.items[slices.IndexFunc(s.items, func(item *Item) bool { return item.UID == uid })]
	item.Content = edit(item.Content)
}
