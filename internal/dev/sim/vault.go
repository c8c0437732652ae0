package sim

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// The vault holds one secret's sealed messages, of which only the sequence matters.
type vault struct {
	sealed map[uint64]bool
	last   uint64
}

var secretKey = events.SecretKey(namespace, "secret")

// applySecret seals anew for each try, as the gateway does.
func (w *world) applySecret(value string) {
	w.command(func() reactor.Message {
		if w.vault.sealed == nil {
			w.vault.sealed = map[uint64]bool{}
		}
		w.vault.last++
		w.vault.sealed[w.vault.last] = true
		return protocol.ApplyValues{
			Key: secretKey, UID: w.newID("secret-"), Values: events.ValuesApplied{DataDigest: value, Sealed: w.vault.last},
		}
	})
}

func (w *world) deleteSecret() {
	w.command(func() reactor.Message { return protocol.DeleteValues{Key: secretKey, Below: w.vault.last + 1} })
}

func (w *world) erase(order protocol.EraseValues) {
	maps.DeleteFunc(w.vault.sealed, func(seq uint64, _ bool) bool { return seq < order.Below })
	w.requireCurrentValues()
}

func (w *world) requireCurrentValues() {
	current := w.oracle.values.latest[secretKey].State.Current
	w.require(current == nil || w.vault.sealed[current.Sealed], "the secret's current values have been erased")
}

// unerased names a value that was once current, is no longer, and is still there.
func (w *world) unerased() string {
	current := w.oracle.values.latest[secretKey].State.Current
	for _, seq := range slices.Sorted(maps.Keys(w.oracle.values.bySeq)) {
		old := w.oracle.values.bySeq[seq].State.Current
		if old != nil && w.vault.sealed[old.Sealed] && (current == nil || current.Sealed != old.Sealed) {
			return fmt.Sprintf("the secret's values of commit %d are not erased", seq)
		}
	}
	return ""
}

// scheduleSecret changes one secret in bursts, so that changes overtake each other.
func (w *world) scheduleSecret(within time.Duration) {
	for at := w.between(latency, within); at < within; at += w.between(latency, 2*within) {
		if value := pick(w, "", "a", "b", "c"); value == "" {
			w.after(at, w.deleteSecret)
		} else {
			w.after(at, func() { w.applySecret(value) })
		}
	}
}
