//go:build e2e && linux

package e2e

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestKubeSurvivesKills(t *testing.T) {
	for _, victim := range []string{"node", "controller"} {
		t.Run(victim, func(t *testing.T) {
			onKube(t, func(k *kube) {
				k.join()
				kill, revive := func() { k.node.kill() }, k.restartNode
				if victim == "controller" {
					kill, revive = func() { k.controller.kill() }, func() { k.up() }
				}
				crashUpon := func(event string, act func()) {
					awaitCrash := k.upon(event, kill)
					act()
					awaitCrash()
					revive()
				}
				seen := k.watchPods()
				for _, stage := range []string{"ValuesApplied", "PodCreated", "Bound", "StatusReported", "PodFinished"} {
					name := "job-" + strings.ToLower(stage)
					crashUpon(stage, func() { k.submit(encode(k, k.job(name))) })
					k.awaitStatus(name, corev1.PodSucceeded)
					k.wantRanOnce(name)
					k.awaitEvent(name, "Gave back node")
				}
				if strings.Contains(seen(), "Failed") {
					k.Errorf("a job was shown as Failed:\n%s", seen())
				}
				crashUpon("DeletionRequested", func() { k.kubectl("delete", "pods", "--all").ok() })

				for _, stage := range []string{"DeletionRequested", "PodFinished", "PodDeleted"} {
					name := "web-" + strings.ToLower(stage)
					k.launch(k.service(name, corev1.RestartPolicyAlways))
					crashUpon(stage, func() { k.kubectl("delete", "pod", name, "--wait=false").ok() })
					k.kubectl("wait", "--for=delete", "pod/"+name, "--timeout=50s").ok()
					testbed.Eventually(k, name+" has shown its exit code", func() bool { return strings.Contains(seen(), name+" Failed  3\n") })
					equal(k, name+"'s runs", k.witness.count(name), 1)
				}
				k.awaitNothingLeft()
			})
		})
	}
}

func TestKubeMarksANeverPodWithItsLog(t *testing.T) {
	onKube(t, func(k *kube) {
		k.join()
		js, err := jetstream.New(k.connect())
		testbed.Must(k, err)
		stream, err := js.Stream(k.Context(), events.Stream)
		testbed.Must(k, err)
		const marks = `jsonpath={.status.conditions[?(@.reason=="Sending")].message}{"\n"}`
		watch := k.accompany([]string{"kubectl", "get", "pods", "--watch", "-v", "6", "-o", marks})
		watch.awaitOutput("watch=true")
		k.submit(encode(k, k.job("job")))
		watch.awaitOutput("with the log " + stream.CachedInfo().Config.Metadata[events.ClusterIDKey] + "\n")
		k.wantRanOnce("job")
		k.kubectl("delete", "pod", "job").ok()
		k.awaitNothingLeft()
	})
}

func TestKubeNodeFollowsTheController(t *testing.T) {
	onKube(t, func(k *kube) {
		k.startNode("--node-labels", "pool=cells", "--capacity", "pods=7")
		node := k.awaitController(false)
		equal(k, "the label", node.Labels["pool"], "cells")
		equal(k, "the capacity", node.Status.Allocatable.Pods().Value(), 7)
		equal(k, "the taint", node.Spec.Taints[0].ToString(), "virtual-kubelet.io/provider=cellactor:NoSchedule")
		k.await("cellactor", "get", "lease", "-n", "kube-node-lease", "cellactor")
		k.kubectl("taint", "node", "cellactor", "virtual-kubelet.io/provider-").ok()
		k.kubectl("taint", "node", "cellactor", "theirs:PreferNoSchedule").ok()
		k.up()
		equal(k, "the taint that is left", k.awaitController(true).Spec.Taints[0].Key, "theirs")

		k.launch(k.service("web", corev1.RestartPolicyNever))
		seen := k.watchPods()
		k.controller.kill()
		early := k.job("early")
		early.Spec.NodeName = "cellactor"
		k.submit(encode(k, early))
		k.awaitController(false)
		k.submit(encode(k, k.job("late")))
		k.awaitEvent("late", "untolerated taint")
		k.kubectl("logs", "web").exits(1)
		k.up("--listen", "127.0.0.1:4999")
		k.awaitController(true)
		k.awaitStatus("early", corev1.PodSucceeded)
		k.awaitStatus("late", corev1.PodSucceeded)
		k.awaitField("web", `.status.conditions[?(@.type=="Ready")].status`, "True")
		if strings.Contains(seen(), "Failed") {
			k.Errorf("an outage failed a pod:\n%s", seen())
		}

		k.kubectl("delete", "pods", "--all").ok()
		k.kubectl("delete", "node", "cellactor").ok()
		k.awaitController(true)
		k.submit(`{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "real"}}`)
		k.background(scratch("cellactor-kubelet"), "--node-name", "real", "--listen", "127.0.0.1:0").wait().exits(1, "is not cellactor's")
		k.awaitNothingLeft()
	})
}

func TestKubePodsThatMoveOrVanish(t *testing.T) {
	onKube(t, func(k *kube) {
		k.join()
		seen := k.watchPods()
		k.launch(k.service("mover", corev1.RestartPolicyOnFailure))
		testbed.Must(k, k.agentOf(k.pod("mover").Spec.NodeName).Kill())
		k.witness.await("mover", 2)
		k.awaitField("mover", ".status.containerStatuses[0].restartCount", "1")
		k.awaitStatus("mover", corev1.PodRunning)
		k.awaitEvent("mover", "to move to a free node")
		k.run("drain", k.pod("mover").Spec.NodeName).ok()
		k.awaitField("mover", ".status.containerStatuses[0].restartCount", "2")
		k.awaitEvent("mover", "after restart 2")
		if strings.Contains(seen()+k.kubectl("events", "--for", "pod/mover").ok(), "Failed") || strings.Contains(seen(), "137") {
			k.Errorf("a move looked like a failure:\n%s", seen())
		}

		// One is deleted after it has finished, and one exits with 0 because it is deleted.
		release := k.witness.hold("done")
		k.launch(k.job("done"))
		k.launch(k.script("cut", corev1.RestartPolicyNever, "trap 'exit 0' TERM", k.witness.call("cut"), "while :; do usleep 100000; done"))
		k.node.kill()
		release()
		k.wantRanOnce("done")
		k.run("delete", "pod", "done", "cut").ok()
		k.restartNode()
		k.awaitStatus("done", corev1.PodSucceeded)
		equal(k, "the reason of the pod that was cut short", k.awaitStatus("cut", corev1.PodFailed).Status.Reason, "NotFound")

		loseAndRestore := k.backUp()
		k.launch(k.service("lost", corev1.RestartPolicyNever))
		loseAndRestore()
		k.up()
		status := k.awaitStatus("lost", corev1.PodFailed).Status
		equal(k, "the lost pod's reason", status.Reason, "NotFound")
		equal(k, "its container's exit code", status.ContainerStatuses[0].State.Terminated.ExitCode, 137)
		k.run("resume").ok()
		for _, node := range k.nodes() {
			if client.NodeStage(&node) == commands.StageSetAside {
				k.run("delete", "node", node.Name).ok()
			}
		}
		equal(k, "the survivor's phase", k.clusterPod("mover").Status.Phase, corev1.PodRunning)
		k.kubectl("delete", "pods", "--all").ok()
		k.awaitNothingLeft()
		equal(k, "the lost pod's runs", k.witness.count("lost"), 1)
	})
}
