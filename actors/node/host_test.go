package node

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/actors/rulestest"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

func TestAHostJoinsAndLeaves(t *testing.T) {
	join := func(key string) protocol.Join { return protocol.Join{Machine: protocol.Host("n"), Key: key} }
	removed, upgraded := idleHost.And(events.HostRemoved{}), events.NodeInfo{AgentVersion: "2"}
	run(t, rulestest.Cases{
		"a join registers the host, with no boot deadline": {
			When: join("key"), Then: expectedHost.And(events.NodeJoined{Key: "key"}), Owes: rulestest.Owed{},
		},
		"a host has one key at a time": {Given: idleHost, When: join("other"), Refused: commands.Conflict},
		"a host cannot take a cell's name": {
			Given: idleCell, When: join("other"), Refused: commands.Conflict, Because: "name of a cell",
		},
		"a removed host's key is void":     {Given: removed, When: join("key"), Refused: commands.Forbidden},
		"a removed host is not readmitted": {Given: removed, When: protocol.Readmit{Key: "key"}, Refused: commands.Forbidden},
		"a removed host joins with a new key": {
			Given: removed, When: join("new"), Then: expectedHost.And(events.NodeJoined{Key: "new"}),
		},
		"a removed host joins only once its pods have left": {
			Given: busyHost.And(events.HostRemoved{}), When: join("new"), Refused: commands.Unavailable,
		},
		"epochs outlast a host's removal": {
			Given: busyHost.And(released, cleared, events.HostRemoved{}).And(idleHost...), When: protocol.ClaimSlot{Claim: first},
			Refused: commands.Conflict, Because: "another epoch",
		},
		"a host that has not joined gets no verdict": {Given: expectedHost, When: protocol.SetReadiness{Ready: corev1.ConditionUnknown}},
		"a change in what the agent says is recorded": {
			Given: idleHost, When: protocol.SetReadiness{Ready: corev1.ConditionTrue, Info: upgraded},
			Then: rulestest.History{events.ReadinessChanged{Ready: corev1.ConditionTrue, Info: &upgraded}},
		},
		"a host is never ended": {Given: idleHost, When: protocol.EndNode{Reason: protocol.EndGone}, Refused: commands.Conflict},
		"a deleted host is not terminated, and its pods are evicted": {
			Given: busyHost, When: protocol.DeleteNode{}, Then: rulestest.History{events.HostRemoved{}},
			Owes: rulestest.Owed{protocol.Evict{Claim: first}},
		},
	})
}

func TestDeclarations(t *testing.T) {
	configured := events.NodeDeclared{Source: events.FromConfiguration}
	discovered := events.NodeDeclared{Source: events.FromDiscovery, Instance: "i-1"}
	run(t, rulestest.Cases{
		"a declaration registers a host": {When: protocol.Declare{Node: "n", NodeDeclared: discovered}, Then: expectedHost.And(discovered)},
		"the configuration overrides discovery": {
			Given: idleHost.And(discovered), When: protocol.Declare{Node: "n", NodeDeclared: configured}, Then: rulestest.History{configured},
		},
		"discovery does not override the configuration": {
			Given: idleHost.And(configured), When: protocol.Declare{Node: "n", NodeDeclared: discovered}, Refused: commands.Conflict,
		},
		"a source withdraws its declaration": {
			Given: idleHost.And(configured), When: protocol.Withdraw{Source: events.FromConfiguration},
			Then: rulestest.History{events.NodeDeclared{}},
		},
		"a source withdraws no other's declaration": {Given: idleHost.And(configured), When: protocol.Withdraw{Source: events.FromDiscovery}},
		"a cell's declaration is not withdrawn":     {Given: idleCell.And(configured), When: protocol.Withdraw{Source: events.FromConfiguration}},
		"another instance's disappearance removes no host": {
			Given: idleHost.And(discovered), When: protocol.DeleteNode{Instance: "i-2"}, Refused: commands.Conflict,
		},
	})
}

func TestLabelsTaintsAndCordons(t *testing.T) {
	label := func(key, value string) protocol.Label { return protocol.Label{Labels: map[string]*string{key: &value}} }
	labelled := events.NodeLabelled{Labels: map[string]string{"rack": "a"}}
	taint := corev1.Taint{Key: "repair", Effect: corev1.TaintEffectNoExecute}
	dated := taint
	dated.TimeAdded = new(metav1.NewTime(rulestest.Start))
	tainted := events.NodeTainted{Taints: []corev1.Taint{dated}}
	run(t, rulestest.Cases{
		"a label is set":                        {Given: idleHost, When: label("rack", "a"), Then: rulestest.History{labelled}},
		"a label changes only with overwrite":   {Given: idleHost.And(labelled), When: label("rack", "b"), Refused: commands.Invalid},
		"the controller's labels cannot change": {Given: idleHost, When: label(corev1.LabelHostname, "other"), Refused: commands.Invalid},
		"a NoExecute taint gets the time": {
			Given: idleHost, When: protocol.Taint{Add: []corev1.Taint{taint}}, Then: rulestest.History{tainted},
		},
		"a repeated taint keeps its time": {
			Given: idleHost.And(tainted), After: time.Hour, When: protocol.Taint{Add: []corev1.Taint{taint}},
		},
		"a cordon does not lessen a drain": {Given: idleHost.And(events.NodeCordoned{Drain: true}), When: protocol.Cordon{}},
		"a terminated node takes no order": {Given: terminatedCell, When: protocol.Cordon{}, Refused: commands.NotFound},
	})
}
