package platform

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// absent tells a service's own 404, which has a JSON body or none, from that of an ingress with no service behind it.
func absent(err error) bool {
	failed, ok := errors.AsType[*rest.Error](err)
	return ok && failed.Status == http.StatusNotFound && (len(failed.Body) == 0 || json.Valid(failed.Body))
}

// unrouted makes an ingress's 404 an outage.
func unrouted(err error) error {
	if rest.IsNotFound(err) && !absent(err) {
		return catalog.Transient(err)
	}
	return err
}

// gone takes a service's 404 for the success of a removal.
func gone(err error) error {
	if absent(err) {
		return nil
	}
	return unrouted(err)
}
