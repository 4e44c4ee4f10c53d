package main

import (
	"context"
	"slices"
	"testing"
)

// inMemory does each work correctly, but for one fault.
type inMemory struct{ fault string }

func (s inMemory) order(_ context.Context, o order) (order, error) {
	o.Stage = orderSteps
	switch s.fault {
	case "skips a step":
		o.Stage--
	case "changes a line":
		o.Lines = slices.Clone(o.Lines)
		o.Lines[len(o.Lines)-1].Cents++
	}
	return o, nil
}

func (s inMemory) chat(ctx context.Context, j job, talk func(turn) error) (job, error) {
	err := talk(func(m message) (order, error) {
		if s.fault == "repeats a reply" {
			m = j.message(0)
		}
		return m.reply(), nil
	})
	if err != nil {
		return job{}, err
	}
	return s.transact(ctx, j)
}

func (s inMemory) stream(ctx context.Context, j job, seen func(token)) (job, error) {
	all := make([]token, j.Size)
	for i := range all {
		all[i] = j.token(i)
	}
	switch s.fault {
	case "drops a token":
		all = all[:j.Size-1]
	case "repeats a token":
		all = slices.Concat(all, all[j.Size-1:])
	case "swaps tokens":
		all[0], all[1] = all[1], all[0]
	}
	for _, t := range all {
		seen(t)
	}
	return s.transact(ctx, j)
}

func (s inMemory) transact(_ context.Context, j job) (job, error) {
	if s.fault == "gives another run's result" {
		j.ID += "0"
	}
	return j, nil
}

func (inMemory) close() {}

func TestAWorkFailsOnAWrongResult(t *testing.T) {
	for fault, noticedBy := range map[string][]string{
		"has no fault":               nil,
		"skips a step":               {"orders", "order", "large"},
		"changes a line":             {"orders", "order", "large"},
		"repeats a reply":            {"chats", "chat"},
		"drops a token":              {"streams", "stream"},
		"repeats a token":            {"streams", "stream"},
		"swaps tokens":               {"streams", "stream"},
		"gives another run's result": {"chats", "chat", "streams", "stream", "tx"},
	} {
		for _, w := range works() {
			if _, err := w.repeat(t.Context(), inMemory{fault}, w.size, 0); (err != nil) != slices.Contains(noticedBy, w.name) {
				t.Errorf("%s, of a service that %s, gave the error %v", w.name, fault, err)
			}
		}
	}
}
