package identity

import "bytes"

const maxDepth = 16

// The parts of a BER header.
const (
	constructed = 0x20
	longTag     = 0x1f
	indefinite  = 0x80
)

var endOfContents = []byte{0, 0}

// skipElement checks that each part of an element ends within it. The PKCS #7
// library does not, and takes exponential time over parts that overlap.
func skipElement(ber []byte, depth int) (rest []byte, ok bool) {
	if depth == 0 || len(ber) < 2 || ber[0] == 0 || ber[0]&longTag == longTag {
		return nil, false
	}
	hasParts, length, rest := ber[0]&constructed != 0, int(ber[1]), ber[2:]
	if length == indefinite {
		// The library reads one part before it looks for the end.
		for ok = hasParts; ok; {
			if rest, ok = skipElement(rest, depth-1); bytes.HasPrefix(rest, endOfContents) {
				return rest[len(endOfContents):], ok
			}
		}
		return nil, false
	}
	if size := length - indefinite; size > 0 {
		if size > 2 || size > len(rest) {
			return nil, false
		}
		length = 0
		for _, digit := range rest[:size] {
			length = length<<8 | int(digit)
		}
		rest = rest[size:]
	}
	if length > len(rest) {
		return nil, false
	}
	for parts := rest[:length]; hasParts && len(parts) > 0; {
		if parts, ok = skipElement(parts, depth-1); !ok {
			return nil, false
		}
	}
	return rest[length:], true
}
