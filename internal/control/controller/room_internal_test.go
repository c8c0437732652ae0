package controller

import "testing"

func TestOneNamespacesBacklogLeavesRoomForTheOthers(t *testing.T) {
	const limit = 1000
	var waiting tally
	waiting.add("red", limit)
	waiting.add("blue", 9)
	if waiting.fits("red", 1, limit) || !waiting.fits("blue", 1, limit) || waiting.fits("blue", 2, limit) {
		t.Errorf("the wrong pods fit beside %v", waiting.byNamespace)
	}
	waiting.add("many", limit)
	if waiting.fits("green", 1, limit) {
		t.Error("new namespaces have no bound")
	}
}
