package values

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/rulestest"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

func TestValues(t *testing.T) {
	key := events.SecretKey("default", "db")
	sealed := func(seq uint64, digest string) events.ValuesApplied {
		return events.ValuesApplied{Sealed: seq, DataDigest: digest}
	}
	apply := func(values events.ValuesApplied) protocol.ApplyValues {
		return protocol.ApplyValues{Key: key, Values: values}
	}
	erase := func(below uint64) rulestest.Owed { return rulestest.Owed{protocol.EraseValues{Key: key, Below: below}} }
	current := rulestest.History{sealed(5, "a")}
	replaced := current.And(sealed(7, "b"))
	rulestest.Run(t, Rules{}, key, rulestest.Cases{
		"the first values leave nothing to erase": {When: apply(sealed(5, "a")), Then: current, Owes: rulestest.Owed{}},
		"new values have the old ones erased": {
			Given: current, When: apply(sealed(7, "b")), Then: rulestest.History{sealed(7, "b")}, Owes: erase(7),
		},
		"an erasure is recorded": {
			Given: replaced, When: rulestest.Answer{Effect: "erase"}, Then: rulestest.History{events.ValuesErased{Below: 7}}, Owes: rulestest.Owed{},
		},
		"a failed erasure stays owed": {
			Given: replaced, When: rulestest.Answer{Effect: "erase", Err: errors.New("no answer")}, Owes: erase(7),
		},
		"equal values change nothing": {Given: current, When: apply(sealed(7, "a"))},
		"equal values replace those that the vault has lost": {
			Given: current, When: protocol.ApplyValues{Key: key, Values: sealed(7, "a"), Lost: 5}, Then: rulestest.History{sealed(7, "a")},
		},
		"values that may be erased never become current": {Given: replaced, When: apply(sealed(6, "c")), Refused: commands.Unavailable},
		"that holds after an archive too": {
			Given: rulestest.History{events.Archived{Below: 7}}, When: apply(sealed(6, "c")), Refused: commands.Unavailable,
		},
		"values that were not sealed never become current": {When: apply(sealed(0, "a")), Refused: commands.Unavailable},
		"immutable data cannot change": {
			Given: rulestest.History{events.ValuesApplied{Sealed: 5, DataDigest: "a", Immutable: true}}, When: apply(sealed(7, "b")),
			Refused: commands.Invalid, Because: "immutable",
		},
		"the type cannot change": {
			Given: current, When: apply(events.ValuesApplied{Sealed: 7, Type: corev1.SecretTypeTLS}), Refused: commands.Invalid, Because: "type",
		},
		"a deletion erases the current values": {
			Given: current, When: protocol.DeleteValues{Key: key}, Then: rulestest.History{events.ValuesDeleted{Below: 6}}, Owes: erase(6),
		},
		"a deletion for another UID is refused": {
			Given: current, When: protocol.DeleteValues{Key: key, UID: "other"}, Refused: commands.Conflict,
		},
		"a deletion needs an object": {When: protocol.DeleteValues{Key: key}, Refused: commands.NotFound},
	})
}

func TestAHistoryIsClosedOnlyOnceItsValuesAreErased(t *testing.T) {
	deleted := rulestest.History{events.ValuesApplied{Sealed: 5}, events.ValuesDeleted{Below: 6}}
	for want, history := range map[bool]rulestest.History{false: deleted, true: deleted.And(events.ValuesErased{Below: 6})} {
		tombstone, closed := Rules{}.Tombstone(rulestest.Fold(Rules{}, events.SecretKey("default", "db"), history))
		if closed != want || tombstone.Below != 6 {
			t.Errorf("after %v it is closed: %t, with the tombstone %+v", history, closed, tombstone)
		}
	}
}
