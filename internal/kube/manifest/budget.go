package manifest

import "github.com/cellactor/cellactor/commands"

// A budget is the memory that the objects of one file or body may take once they are decoded.
type budget struct{ spent, limit int }

func (b *budget) spend(size int) error {
	if size > maxDecodedObject {
		return commands.Refuse(commands.TooLarge, "the object has too many entries: decoded, it would take over %d MiB", maxDecodedObject>>20)
	}
	b.spent += size
	return b.check()
}

func (b *budget) check() error {
	if b.spent > b.limit {
		return commands.Refuse(commands.TooLarge, "decoded, the objects would take over %d MiB; send them in several parts", b.limit>>20)
	}
	return nil
}

// SmallBytes is the size up to which a body is parsed at once. Larger bodies take turns, since parsing
// can take 300 times a body's size in memory.
const SmallBytes = 16 << 10

var turns = make(chan struct{}, 2)

func takeTurn(data []byte) (done func()) {
	if len(data) <= SmallBytes {
		return func() {}
	}
	turns <- struct{}{}
	return func() { <-turns }
}
