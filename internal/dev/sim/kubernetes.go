package sim

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/frontend/virtualkubelet/mirror"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// kubernetes is an API server, with its rules for a pod's status, and the checks on what a virtual node does there.
type kubernetes struct {
	*world
	// pods are never changed in place. names has every name that has been used, in order.
	pods     map[string]*corev1.Pod
	names    []string
	versions int
	node     *virtualNode
}

// noticeBadImageAfter is how long a user takes to delete a service that cannot start.
const noticeBadImageAfter = 30 * time.Minute

var owner = mirror.Owner{Cluster: "cluster", Node: "virtual"}

func (w *world) joinKubernetes() {
	w.kube = &kubernetes{world: w, pods: map[string]*corev1.Pod{}}
	w.kube.startNode()
}

// put stores a version of the pod of a name, or nil.
func (k *kubernetes) put(name string, pod *corev1.Pod) {
	k.versions++
	if pod != nil {
		pod.ResourceVersion = strconv.Itoa(k.versions)
	}
	k.pods[name] = pod
	k.node.watch(name, pod)
}

func (k *kubernetes) create(spec podSpec) {
	if k.pods[spec.name] != nil {
		return
	}
	if !slices.Contains(k.names, spec.name) {
		k.names = append(k.names, spec.name)
	}
	pod := spec.manifest()
	pod.UID = types.UID(fmt.Sprint(spec.name, "-", k.oracle.nextUID(spec.name)))
	pod.Spec.NodeName, pod.Status.Phase = owner.Node, corev1.PodPending
	k.note("kubectl", "creates %s", pod.UID)
	k.put(spec.name, pod)
	if spec.image == badImage && spec.policy == corev1.RestartPolicyAlways { // It would keep trying for ever.
		k.after(noticeBadImageAfter, func() {
			if now := k.pods[spec.name]; now != nil && now.UID == pod.UID {
				k.delete(spec.name, 30)
			}
		})
	}
}

func (k *kubernetes) relabel(name string) {
	if pod := k.pods[name].DeepCopy(); pod != nil {
		pod.Labels = map[string]string{"version": k.newID("")}
		k.put(name, pod)
	}
}

func (k *kubernetes) delete(name string, grace int64) {
	pod := k.pods[name].DeepCopy()
	if pod == nil {
		return
	}
	k.note("kubectl", "deletes %s within %ds", pod.UID, grace)
	if grace == 0 || isFinal(pod.Status.Phase) {
		k.put(name, nil)
	} else if pod.DeletionTimestamp == nil || grace < *pod.DeletionGracePeriodSeconds {
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.NewTime(k.now.Add(time.Duration(grace)*time.Second))), &grace
		k.put(name, pod)
	}
}

// scheduleKubeUser is scheduleUser through the cluster.
func (w *world) scheduleKubeUser(name string, within time.Duration) {
	for at := w.between(latency, within/2); at < within; at += w.between(latency, within) {
		spec := w.randomPod(name)
		w.after(at, func() { w.kube.create(spec) })
		w.after(at+w.between(latency, 4*time.Minute), func() { w.kube.relabel(name) })
		if w.oneIn(5, lostWork) {
			return // Nearly any other is caught by one of the deletes of its name.
		}
		for range w.random.IntN(3) {
			at += pick(w, w.between(latency, 40*latency), bootTime+w.between(latency, 40*latency), w.between(latency, within))
			grace := pick[int64](w, 30, 30, 5, 0)
			w.after(min(at, within), func() { w.kube.delete(name, grace) })
		}
	}
}

func isFinal(phase corev1.PodPhase) bool {
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

// writeStatus reports false for a conflict.
func (k *kubernetes) writeStatus(read *corev1.Pod, status corev1.PodStatus) bool {
	old := k.pods[read.Name]
	if old == nil || old.ResourceVersion != read.ResourceVersion {
		k.reach(staleStatus)
		return false
	}
	for i, c := range podspec.Statuses(old.Status) {
		if ended := c.State.Terminated; ended != nil && podspec.Statuses(status)[i].State.Terminated == nil {
			policy := old.Spec.RestartPolicy
			k.require(policy == corev1.RestartPolicyAlways || policy == corev1.RestartPolicyOnFailure && ended.ExitCode != 0,
				"the API server refuses %s's container a second run", old.UID)
		}
	}
	if status.Phase != old.Status.Phase {
		k.note("kubernetes", "%s is %s", old.UID, strings.TrimSpace(string(status.Phase)+" "+status.Reason))
		k.requireTrue(old, status)
	}
	if status.Reason == "NameTaken" {
		k.reach(nameTaken)
	}
	pod := old.DeepCopy()
	pod.Status = status
	k.put(pod.Name, pod)
	return true
}

// requireTrue holds a change of phase against the log.
func (k *kubernetes) requireTrue(pod *corev1.Pod, status corev1.PodStatus) {
	uid, deleting := string(pod.UID), pod.DeletionTimestamp != nil
	final, cutShort := k.oracle.finalPhases[uid], k.oracle.cutShort[uid]
	k.require(!isFinal(pod.Status.Phase), "the cluster's %s was %s for good", uid, pod.Status.Phase)
	k.require(!deleting || status.Reason != mirror.ReasonNotFound, "the cluster's %s is NotFound while it is being deleted", uid)
	switch {
	case !isFinal(status.Phase):
	case status.Phase == corev1.PodSucceeded:
		k.require(final == corev1.PodSucceeded && (deleting || !cutShort), "the cluster's %s is Succeeded, and its work was not done", uid)
	case status.Reason == mirror.ReasonNotFound && (final != corev1.PodFailed || cutShort):
		k.reach(shownNotFound)
		k.require(cutShort || k.mirrorOf(pod) == nil, "the cluster's %s is NotFound, and the controller has it", uid)
	default:
		k.require(final == corev1.PodFailed || deleting, "the cluster's %s is Failed, and its mirror is not", uid)
	}
	k.require(!isFinal(status.Phase) || status.ContainerStatuses == nil || status.ContainerStatuses[0].State.Running == nil,
		"the cluster's %s has finished with a running container", uid)
}

// mirrorOf gives the pod's mirror as the log has it, deleted or not.
func (k *kubernetes) mirrorOf(own *corev1.Pod) *corev1.Pod {
	if fold := k.oracle.pods.latest[events.PodKey(namespace, own.Name)]; fold.State.UID() == string(own.UID) {
		return new(pod.Object(fold))
	}
	return nil
}

// remove takes a pod out whose node says that it has stopped.
func (k *kubernetes) remove(read *corev1.Pod) {
	if pod := k.pods[read.Name]; pod != nil && pod.UID == read.UID {
		k.note("kubernetes", "%s is removed", pod.UID)
		// Only a create that was still on its way can have made one that runs on.
		hasMirror := k.mirrorOf(pod) != nil && !client.IsGone(k.mirrorOf(pod))
		k.require(isFinal(pod.Status.Phase) && (!hasMirror || pod.Status.Reason == "Deleted"),
			"the cluster's %s is removed before it has stopped", pod.UID)
		k.put(pod.Name, nil)
	}
}

func (k *kubernetes) requireUnwanted(target commands.Delete) {
	pod := k.pods[target.Name]
	k.require(k.oracle.mirrors[target.UID], "the virtual node deletes %q, which is not its own", target.UID)
	if pod == nil || string(pod.UID) != target.UID {
		k.reach(orphanedMirror)
		return
	}
	k.require(pod.DeletionTimestamp != nil || isFinal(pod.Status.Phase), "the virtual node deletes %s, which the cluster wants", target.UID)
}

func (k *kubernetes) unsettled() string {
	if k.node.dead || k.node.busy > 0 {
		return "the virtual node is busy"
	}
	for _, name := range k.names {
		pod, s := k.pods[name], k.oracle.pods.latest[events.PodKey(namespace, name)].State
		isMirror := s.Exists() && owner.Owns(s.Pod)
		switch {
		case isMirror && (pod == nil || pod.UID != s.Pod.UID || isFinal(pod.Status.Phase) && s.Final == nil):
			return s.UID() + " has outlived the cluster's pod"
		case pod == nil:
		case pod.DeletionTimestamp != nil:
			return fmt.Sprintf("the cluster's %s is stuck in its deletion", pod.UID)
		case isFinal(pod.Status.Phase), !isMirror && s.Exists() && pod.Status.Reason == "NameTaken":
		case !isMirror:
			return fmt.Sprintf("the cluster's %s has no mirror", pod.UID)
		case pod.Status.Phase != s.Phase() || !maps.Equal(pod.Labels, s.Pod.Labels):
			return fmt.Sprintf("the cluster's %s and its mirror differ", pod.UID)
		}
	}
	return ""
}
