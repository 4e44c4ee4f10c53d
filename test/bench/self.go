package main

import "github.com/datalayer/datalayer-durable/durable"

func selfComparisons() []comparison { return nil }
func featureHandlers() []durable.Handler { return nil }
