package payload

import (
	"slices"
	"strings"
	"testing"
)

type line struct {
	SKU, Title string
	Cents      int
}

type order struct {
	ID    string
	Lines []line
}

// kilobyte is about that size as JSON.
var kilobyte = order{"o-1", slices.Repeat([]line{{"sku-1", strings.Repeat("x", 62), 1999}}, 10)}

func BenchmarkInt(b *testing.B)    { benchmarkCoding(b, 1999) }
func BenchmarkStruct(b *testing.B) { benchmarkCoding(b, kilobyte) }

func benchmarkCoding[T any](b *testing.B, value T) {
	var boxed any = value
	stored, _ := Coder{}.Encode(boxed)
	run := func(name string, call func() error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := call(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("Encode", func() error { _, err := Coder{}.Encode(boxed); return err })
	run("Decode", func() error { return Coder{}.Decode(stored, &value) })
	run("DecodeChecked", func() error { _, err := Coder{}.DecodeChecked(stored, &value); return err })
}
