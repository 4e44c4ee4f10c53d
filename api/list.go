package api

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/names"
)

func (s *Server) list(r *request) error {
	return reply(r, func(ctx context.Context) (wire.Page, error) {
		req, err := s.filter(ctx, r)
		if err != nil {
			return wire.Page{}, err
		}
		page, err := s.cfg.Backend.List(ctx, req)
		page.Items = orEmpty(page.Items)
		return page, err
	})
}

// filter reads the query. It refuses any parameter but a filter's and the others named, since to ignore one would select too much.
func (s *Server) filter(ctx context.Context, r *request, others ...string) (wire.Filter, error) {
	filter := wire.Filter{Limit: durabletype.DefaultPage}
	for name, field := range filter.Params() {
		if err := r.read(name, field); err != nil {
			return wire.Filter{}, err
		}
		others = append(others, name)
	}
	for name := range r.QueryParams() {
		if !slices.Contains(others, normalise(name)) {
			return wire.Filter{}, wire.ErrInvalid.Withf("%q is not a parameter of this request; it takes %s", name, strings.Join(others, ", "))
		}
	}
	filter.Limit = min(filter.Limit, MaxPage)
	err := s.findFilter(ctx, r, &filter)
	return filter, err
}

func parseLabels(written []string) (labels []string, _ error) {
	values := map[string]string{}
	for _, label := range written {
		name, value, found := strings.Cut(label, ":")
		name, value = names.Tidy(name), names.Tidy(value)
		if !found {
			return nil, wire.ErrInvalid.Withf("label must be a name, a colon and a value, not %q", label)
		}
		if other, twice := values[name]; twice && other != value {
			return nil, wire.ErrInvalid.Withf("label: %q is given twice, with different values, and no run has both", name)
		}
		values[name], labels = value, append(labels, name+":"+value)
	}
	return labels, within("label", AsRefusal(durabletype.CheckLabels(values)))
}

// read parses a query parameter, if it was given, into a field of a filter.
func (r *request) read(name string, field any) (err error) {
	if statuses, ok := field.(*[]wire.Status); ok {
		*statuses, err = parseStatuses(strings.Join(r.query[name], ","))
		return err
	}
	if labels, ok := field.(*[]string); ok {
		*labels, err = parseLabels(r.query[name])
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
	case *wire.Time:
		if err = field.UnmarshalText([]byte(text)); err != nil {
			err = wire.ErrInvalid.Withf("%s: %v", name, err)
		}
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
