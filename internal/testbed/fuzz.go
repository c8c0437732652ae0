package testbed

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
)

// Seed gives a fuzz test of a []byte its samples, and so many damaged copies of each. Those are
// the same in every run, so that a plain go test tries more than what is valid.
func Seed[T string | []byte](f *testing.F, copies int, samples ...T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, sample := range samples {
		f.Add([]byte(sample))
		for range copies {
			f.Add(damaged(random, []byte(sample)))
		}
	}
}

// awkward are what decoders of JSON and YAML, and those behind them, trip over.
var awkward = []string{"null", "-1", "[]", "{}", `""`, "[null]", "1e999", "9223372036854775808", "*a", "&a ", "\x00", "\xff", "\n", ">", "..", "true"}

var values = regexp.MustCompile(`"[^"]*"|\{[^{}]*\}|\[[^\[\]]*\]|[\w.-]+`)

func damaged(random *rand.Rand, data []byte) []byte {
	for range 1 + random.IntN(2) {
		spans := values.FindAllIndex(data, -1)
		if len(spans) == 0 {
			break
		}
		span := spans[random.IntN(len(spans))]
		switch from, to := span[0], span[1]; random.IntN(8) {
		case 0:
			data = data[:from]
		case 1:
			data = slices.Concat(data[:from], data[to:])
		case 2:
			data = slices.Clone(data)
			data[random.IntN(len(data))] ^= 1 << random.IntN(8)
		default:
			data = slices.Concat(data[:from], []byte(awkward[random.IntN(len(awkward))]), data[to:])
		}
	}
	return data
}
