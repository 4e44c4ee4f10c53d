package api

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

func (s *Server) list(r *request) error {
	req, err := r.filter()
	if err != nil {
		return err
	}
	return reply(r, func(ctx context.Context) (wire.Page, error) {
		if err := s.findFilter(ctx, r, &req); err != nil {
			return wire.Page{}, err
		}
		page, err := s.cfg.Backend.List(ctx, req)
		page.Items = orEmpty(page.Items)
		return page, err
	})
}

func (r *request) filter() (wire.Filter, error) {
	filter := wire.Filter{Limit: durabletype.DefaultPage}
	for name, field := range filter.Params() {
		if err := r.read(name, field); err != nil {
			return wire.Filter{}, err
		}
	}
	filter.Limit = min(filter.Limit, MaxPage)
	return filter, nil
}

// read parses a query parameter, if it was given, into a field of a filter.
func (r *request) read(name string, field any) (err error) {
	if statuses, ok := field.(*[]wire.Status); ok {
		*statuses, err = parseStatuses(strings.Join(r.query[name], ","))
		return err
	}
	text, err := r.param(name)
	if flag, ok := field.(*bool); ok && slices.Contains(strings.Split(normalise(r.rawQuery), "&"), name) {
		*flag = true // As in "?stalled". With "=" and no value it is not given, like any other parameter.
	}
	if err != nil || text == "" {
		return err
	}
	switch field := field.(type) {
	case *string:
		*field = text
	case *int:
		*field, err = wholeNumber(name, text, 1)
	case *bool:
		if *field, err = strconv.ParseBool(text); err != nil {
			err = wire.ErrInvalid.Withf("%s must be true or false, not %q", name, text)
		}
	default:
		err = fmt.Errorf("the filter %s is a %T, which cannot be parsed", name, field)
	}
	return err
}

// parseStatuses reads a list of statuses, in which "open" and "ended" stand for three each.
func parseStatuses(list string) ([]wire.Status, error) {
	var statuses []wire.Status
	for _, word := range strings.FieldsFunc(normalise(list), func(r rune) bool { return r == ',' || r == ' ' }) {
		if word == "stalled" {
			return nil, wire.ErrInvalid.Withf("status cannot be stalled, since such a run is waiting; use the filter named stalled")
		}
		named := slices.DeleteFunc(wire.Statuses(), func(status wire.Status) bool { return !standsFor(word, status) })
		if len(named) == 0 {
			return nil, wire.ErrInvalid.Withf("status %q is not open, ended or one of %v", word, wire.Statuses())
		}
		statuses = append(statuses, named...)
	}
	slices.Sort(statuses)
	return slices.Compact(statuses), nil
}

func standsFor(word string, status wire.Status) bool {
	switch word {
	case "open":
		return !status.Ended()
	case "ended":
		return status.Ended()
	case "canceled":
		return status == wire.Cancelled
	}
	return word == string(status)
}
