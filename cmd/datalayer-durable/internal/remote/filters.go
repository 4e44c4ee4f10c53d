package remote

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/datalayer/datalayer-durable/api/wire"
)

// givenFilters lists the filters on a command line, each as often as it was given.
func givenFilters(line *kong.Context) (filters []*kong.Flag) {
	for _, given := range line.Path {
		if given.Flag != nil && given.Flag.Tag.Has("query") {
			filters = append(filters, given.Flag)
		}
	}
	return filters
}

// checkNoFilterIsRepeated refuses a second value that would silently replace the first.
func checkNoFilterIsRepeated(line *kong.Context) error {
	seen := map[*kong.Flag]bool{}
	for _, filter := range givenFilters(line) {
		if seen[filter] && !filter.IsSlice() {
			return wire.ErrInvalid.Withf("--%s is given twice, and takes one value", filter.Name)
		}
		seen[filter] = true
	}
	return nil
}

// checkNoFilterIsBlank refuses what a shell makes of a variable that is not set, which would otherwise select more runs.
func checkNoFilterIsBlank(line *kong.Context) error {
	for _, filter := range givenFilters(line) {
		if value := line.FlagValue(filter); strings.Trim(fmt.Sprint(value), "[] \t\r\n") == "" {
			return wire.ErrInvalid.Withf("--%s is empty; give it a value, or leave it out", filter.Name)
		} else if value == false {
			return wire.ErrInvalid.Withf("--%s cannot be false, which would leave no run out", filter.Name)
		}
	}
	return nil
}

// filterText writes a query string for people.
func filterText(query string) string {
	text, err := url.QueryUnescape(strings.ReplaceAll(query, "&", " "))
	if err != nil {
		return query
	}
	return text
}
