package actors

import (
	"sync"
	"testing"
	"testing/synctest"
)

// The bubble fails the test if work is left waiting, or a hand outlasts the stop.
func TestWorkThatBlocksHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(*testing.T) {
		var c crew
		defer c.stop()
		for range 3 {
			var begun sync.WaitGroup
			begun.Add(4 * maxIdleHands)
			for range 4 * maxIdleHands {
				c.Schedule(func() {
					begun.Done()
					begun.Wait()
				})
			}
			begun.Wait()
			synctest.Wait()
		}
	})
}
