package main

import (
	"sync"

	"github.com/datalayer/datalayer-durable/durable"
)

const cardLimit = 100_00

// Bank stands for a payment service. Like a real one, it charges a reference only once.
type Bank struct{ charges sync.Map }

// Charge takes the money, unless it is over the card's limit.
func (b *Bank) Charge(reference string, cents int) error {
	if cents > cardLimit {
		return durable.Refuse(ErrDeclined)
	}
	b.charges.Store(reference, cents)
	return nil
}

// Refund gives back what was charged under a reference, if anything was.
func (b *Bank) Refund(reference string) error {
	b.charges.Delete(reference)
	return nil
}

// Takings adds up the charges that stand.
func (b *Bank) Takings() (cents int) {
	for _, charge := range b.charges.Range {
		cents += charge.(int)
	}
	return cents
}

// ship stands for a carrier that books one parcel for each idempotency key.
func ship(idempotencyKey, address string) (tracking string, err error) {
	if address == "Atlantis" {
		return "", durable.Refuse(ErrUndeliverable)
	}
	return "parcel-" + idempotencyKey[:8], nil
}
