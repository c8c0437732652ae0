package gateway

import (
	"fmt"
	"testing"
)

func TestBusySendersLeavePlacesForOthers(t *testing.T) {
	f := &Files{inHand: map[string]int{}}
	for sender := range 10 {
		for range maxTransfers {
			f.enter(fmt.Sprint(sender))
		}
	}
	if f.inHand["0"] != maxTransfersEach || f.inHand["9"] != maxTransfersWhenBusy || !f.enter("newcomer") {
		t.Errorf("the shares are %v", f.inHand)
	}
	for sender := range 2 * maxTransfers {
		f.enter(fmt.Sprint(sender))
	}
	if f.total != maxTransfers {
		t.Errorf("%d requests are in hand", f.total)
	}
	f.leave("newcomer")
	if !f.enter("last") {
		t.Error("a place that was left is not free")
	}
}
