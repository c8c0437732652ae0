package testbed

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
)

// Seed adds the samples to a fuzz test of a []byte, with damaged copies of each, so that a plain go
// test also tries invalid input. The copies are the same in every run.
func Seed[T string | []byte](f *testing.F, copies int, samples ...T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, sample := range samples {
		f.Add([]byte(sample))
		for range copies {
			f.Add(damaged(random, []byte(sample)))
		}
	}
}

// awkward are texts that often break JSON and YAML decoders, or the code that uses their results.
var awkward = []string{
	"null", "-1", "[]", "{}", `""`, "[null]", "1e999", "9223372036854775808", "*a", "&a ", "\x00", "\xff", "\n", ">", "..", "true",
}

var values = regexp.MustCompile(`"[^"]*"|\{[^{}]*\}|\[[^\[\]]*\]|[\w.-]+`)

func damaged(random *rand.Rand, data []byte) []byte {
	for range 1 + random.IntN(2) {
		spans := values.FindAllIndex(data, -1)
		if len(spans) == 0 {
			break
		}
		span := spans[random.IntN(len(spans))]
		from, to := span[0], span[1]
		switch random.IntN(8) {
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
