package wire

import (
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// ParseLabels reads labels that are each written as name:value, less the space around either.
func ParseLabels(written []string) (map[string]string, error) {
	labels := map[string]string{}
	for _, label := range written {
		name, value, found := strings.Cut(label, ":")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if !found || value == "" {
			return nil, ErrInvalid.Withf("label must be a name, a colon and a value, not %q", label)
		}
		if other, twice := labels[name]; twice && other != value {
			return nil, ErrInvalid.Withf("label: %q is given twice, with different values, and no run has both", name)
		}
		labels[name] = value
	}
	if err := durabletype.CheckLabels(labels); err != nil {
		return nil, ErrInvalid.Withf("label: %v", err)
	}
	return labels, nil
}
