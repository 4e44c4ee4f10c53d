// Durablevet reports workflow code that would not do the same thing when it is replayed.
// Run it on packages, or give it to go vet:
//
//	durablevet ./...
//	go vet -vettool="$(command -v durablevet)" ./...
package main

import (
	"golang.org/x/tools/go/analysis/singlechecker"

	"github.com/datalayer/datalayer-durable/durable/durablevet"
)

func main() { singlechecker.Main(durablevet.Analyzer) }
