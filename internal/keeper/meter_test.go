package keeper

import "testing"

func TestTheMachinesCounters(t *testing.T) {
	if got, found := busyTicks(parseCounters("cpu  1 2 4 1000 2000 8 16 4000 0 0\ncpu0 1 1 1 1 1 1 1 1 0 0\n")); got != 31 || !found {
		t.Errorf("%d ticks were busy", got)
	}
	if got, found := workingSet(parseCounters("MemTotal:   1000 kB\nMemFree:  300 kB\nInactive:  250 kB\nInactive(file):  200 kB\n")); got != 500<<10 || !found {
		t.Errorf("the working set has %d bytes", got)
	}
	_, hasTicks := busyTicks(nil)
	if _, hasMemory := workingSet(nil); hasTicks || hasMemory {
		t.Error("an empty file has figures")
	}
}
