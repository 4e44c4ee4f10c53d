package api

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// stored returns a uid as the backend has it. The filter only selects the runs that could have it as it is written.
func (s *Server) stored(ctx context.Context, written string, only wire.Filter, has func(wire.Run) bool) (string, error) {
	return names.Chosen(written, func(string) (bool, error) {
		only.Limit = 1
		page, err := s.cfg.Backend.List(ctx, only)
		if refusal := AsRefusal(err); errors.Is(refusal, wire.ErrInvalid) || errors.Is(refusal, wire.ErrUnsupported) {
			return false, nil
		}
		return slices.ContainsFunc(page.Items, has), err
	})
}

func (s *Server) storedUID(ctx context.Context, written string) (string, error) {
	return s.stored(ctx, written, wire.Filter{UID: written}, func(run wire.Run) bool { return run.UID == written })
}

// findUID settles which run the path names, if it names one.
func (s *Server) findUID(r *request) (err error) {
	if written := r.written.path["uid"]; written != r.uid() {
		ctx, cancel := r.call()
		defer cancel()
		r.path["uid"], err = s.storedUID(ctx, written)
	}
	return err
}

// findFilter settles which runs a filter's uids name.
func (s *Server) findFilter(ctx context.Context, r *request, filter *wire.Filter) error {
	var uidErr, parentErr, prefixErr error
	parent, prefix := r.written.query["parent"], r.written.query["uid_prefix"]
	filter.UID, uidErr = s.storedUID(ctx, r.written.query["task_uid"])
	filter.Parent, parentErr = s.stored(ctx, parent, wire.Filter{Parent: parent}, func(run wire.Run) bool { return run.Parent == parent })
	filter.UIDPrefix, prefixErr = s.stored(ctx, prefix, wire.Filter{UIDPrefix: prefix}, func(run wire.Run) bool { return strings.HasPrefix(run.UID, prefix) })
	return errors.Join(uidErr, parentErr, prefixErr)
}
