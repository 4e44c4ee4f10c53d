package stepcall

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/datalayer/datalayer-durable/catalog"
)

// stepState keeps what a step saved. Saves are ordered, so the stored state is the one that Load returns.
type stepState struct {
	mu      sync.Mutex
	current json.RawMessage
	store   func(ctx context.Context, state json.RawMessage) error
	// earlier is asked once, and only if the state is wanted, because it costs a read.
	earlier func() (json.RawMessage, error)
}

// Save implements catalog.StateStore.
func (s *stepState) Save(ctx context.Context, value any) error {
	state, err := marshalBounded(value, "the step's state")
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.store(ctx, state); err != nil {
		return fmt.Errorf("saving the step's state: %w", err)
	}
	s.current, s.earlier = state, nil
	return nil
}

// Load implements catalog.StateStore.
func (s *stepState) Load() (json.RawMessage, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.earlier == nil {
		return s.current, nil
	}
	saved, err := s.earlier()
	if err != nil {
		return s.current, fmt.Errorf("loading the step's state: %w", err)
	}
	if s.earlier = nil; saved != nil {
		s.current = saved
	}
	return s.current, nil
}

func marshalBounded(value any, what string) (json.RawMessage, error) {
	raw, err := json.Marshal(value)
	if err == nil && len(raw) > catalog.MaxValueBytes {
		err = fmt.Errorf("it is %d bytes, and the limit is %d", len(raw), catalog.MaxValueBytes)
	}
	if err != nil {
		return nil, catalog.Refusal(catalog.CodeInvalid, "cannot store %s: %v", what, err)
	}
	return raw, nil
}
