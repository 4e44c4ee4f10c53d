package main

import (
	"sync"

	"github.com/datalayer/datalayer-durable/durable"
)

// ErrDeclined is a charge that the bank turned down.
var ErrDeclined = &durable.Error{Code: "DECLINED", Message: "the card was declined"}

// Bank stands in for a payment service, and like one takes a charge once for each key.
type Bank struct {
	mu        sync.Mutex
	charges   map[string]int
	declining bool
}

// Charge takes cents from the customer's card.
func (b *Bank) Charge(key string, cents int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.declining {
		return ErrDeclined
	}
	if b.charges == nil {
		b.charges = map[string]int{}
	}
	b.charges[key] = cents
	return nil
}

// Decline has every later charge fail.
func (b *Bank) Decline() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.declining = true
}

// Takings is the sum of the charges.
func (b *Bank) Takings() (cents int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, charge := range b.charges {
		cents += charge
	}
	return cents
}
