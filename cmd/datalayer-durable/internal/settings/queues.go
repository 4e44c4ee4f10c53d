package settings

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/queue"
)

// queues returns the queues to poll: all of the catalog's, unless the variable is set.
func (s Server) queues(e Environment, log *slog.Logger) (map[string]durable.Queue, error) {
	slots, err := s.slots()
	if err != nil {
		return nil, err
	}
	known := slices.Sorted(maps.Keys(slots))
	wanted := known
	if _, set := e[queuesVariable]; set {
		wanted = strings.Fields(strings.ReplaceAll(normalise(s.Queues), ",", " "))
	}
	queues := map[string]durable.Queue{}
	for _, name := range wanted {
		if slots[name] == 0 {
			// One typo shouldn't stop the queues that are spelt right.
			log.Warn(queuesVariable+" names a queue that the catalog lacks; it is dropped", "queue", name)
			continue
		}
		queues[name] = durable.Queue{Slots: slots[name]}
	}
	if len(queues) == 0 {
		return nil, fmt.Errorf("%s leaves no queue to poll, so this worker would run nothing: name some of %s, or unset it to poll them all",
			queuesVariable, strings.Join(known, ", "))
	}
	return queues, nil
}

// slots reads a list such as "8, approval=64", where a bare number is for every queue not named.
func (s Server) slots() (map[string]int, error) {
	slots, named := maps.Clone(workflows.Queues()), map[string]int{}
	for entry := range strings.SplitSeq(normalise(s.Slots), ",") {
		name, text, hasName := strings.Cut(entry, "=")
		if !hasName {
			name, text = "", entry
		}
		if name, text = normalise(name), normalise(text); text == "" && !hasName {
			continue
		}
		count, err := strconv.Atoi(text)
		switch {
		case err != nil || count < 1 || count > queue.MaxSlots:
			return nil, fmt.Errorf("%s has %q: write a number from 1 to %d, or queue=number, separated by commas", slotsVariable, normalise(entry), queue.MaxSlots)
		case hasName && slots[name] == 0:
			return nil, fmt.Errorf("%s names %q: the queues are %s", slotsVariable, name, strings.Join(slices.Sorted(maps.Keys(slots)), ", "))
		case named[name] != 0:
			return nil, fmt.Errorf("%s gives two numbers for %s: keep one", slotsVariable, cmp.Or(name, "every queue"))
		}
		named[name] = count
	}
	for name := range slots {
		slots[name] = cmp.Or(named[name], named[""], slots[name])
	}
	return slots, nil
}
