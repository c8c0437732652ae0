package virtualkubelet

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	vk "github.com/virtual-kubelet/virtual-kubelet/node"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"
)

const (
	typeLabel, typeValue = "type", "virtual-kubelet"
	leaseSeconds         = 40
	// statusEvery is the interval of status updates. The next update also repairs a failed update, or registers a deleted node again.
	statusEvery = 10 * time.Second
)

var providerTaint = corev1.Taint{Key: "virtual-kubelet.io/provider", Value: "cellactor", Effect: corev1.TaintEffectNoSchedule}

// A node keeps the cluster's Node object and its lease.
type node struct {
	api     kubernetes.Interface
	log     *slog.Logger
	address net.IP
	// object has no conditions.
	object *corev1.Node
	// reachable carries the outcome of each ping of the controller.
	reachable chan error
	started   metav1.Time
}

func newNode(ctx context.Context, api kubernetes.Interface, o Options, listening *net.TCPAddr) (n *node, err error) {
	n = &node{api: api, log: o.Log, address: o.Address, reachable: make(chan error, 1), started: metav1.Now()}
	if n.address == nil {
		n.address = listening.IP
	}
	if n.address.IsUnspecified() {
		if n.address, err = utilnet.ChooseHostInterface(); err != nil {
			return nil, fmt.Errorf("find the node's address, for want of --node-ip: %w", err)
		}
	}
	n.object = describeNode(o, n.address, listening.Port)
	switch existing, err := api.CoreV1().Nodes().Get(ctx, o.Owner.Node, metav1.GetOptions{}); {
	case apierrors.IsNotFound(err):
	case err != nil:
		return nil, err
	case !strings.HasPrefix(existing.Status.NodeInfo.ContainerRuntimeVersion, runtimePrefix):
		return nil, fmt.Errorf("the cluster has a node %s that is not cellactor's; pass another --node-name, or delete that node", existing.Name)
	case slices.ContainsFunc(existing.Spec.Taints, func(t corev1.Taint) bool { return t.Key == providerTaint.Key }) == o.NoTaint:
		o.Log.Warn("the node keeps the taints that it has, whatever --no-taint says; use kubectl taint", "taint", providerTaint.ToString())
	}
	return n, nil
}

const runtimePrefix = "cellactor://"

func describeNode(o Options, address net.IP, port int) *corev1.Node {
	object := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: o.Owner.Node, Labels: map[string]string{
			typeLabel: typeValue, corev1.LabelOSStable: "linux", corev1.LabelArchStable: runtime.GOARCH, corev1.LabelNodeExcludeBalancers: "true",
		}},
		Status: corev1.NodeStatus{
			Capacity: o.Capacity, Allocatable: o.Capacity,
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address.String()}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(port)}},
		},
	}
	if len(validation.IsValidLabelValue(o.Owner.Node)) == 0 {
		object.Labels[corev1.LabelHostname] = o.Owner.Node
	}
	maps.Copy(object.Labels, o.Labels)
	object.Status.NodeInfo = corev1.NodeSystemInfo{
		OperatingSystem: "linux", Architecture: object.Labels[corev1.LabelArchStable],
		KubeletVersion: kubeletVersion, ContainerRuntimeVersion: runtimePrefix + o.Version,
	}
	if !o.NoTaint {
		object.Spec.Taints = []corev1.Taint{providerTaint}
	}
	return object
}

// kubeletVersion is that of the kubelet whose behaviour cells are held to.
const kubeletVersion = "v1.34.3-cellactor"

// report never blocks. It may drop a report, since the next ping brings another.
func (n *node) report(unreachable error) {
	select {
	case n.reachable <- unreachable:
	default:
	}
}

// run registers the node only after the first ping, so that a restart does not taint the node.
func (n *node) run(ctx context.Context) error {
	var unreachable error
	select {
	case unreachable = <-n.reachable:
	case <-ctx.Done():
		return ctx.Err()
	}
	nodes, provider := n.api.CoreV1().Nodes(), vk.NewNaiveNodeProvider()
	// A deleted node comes back with its conditions, since a cloud may delete a node that has none.
	var latest atomic.Pointer[corev1.Node]
	describe := func(unreachable error) *corev1.Node {
		object := n.with(unreachable)
		latest.Store(object.DeepCopy())
		return object
	}
	controller, err := vk.NewNodeController(provider, describe(unreachable), nodes,
		vk.WithNodeEnableLeaseV1(n.api.CoordinationV1().Leases(corev1.NamespaceNodeLease), leaseSeconds),
		vk.WithNodeStatusUpdateInterval(statusEvery),
		vk.WithNodeStatusUpdateErrorHandler(func(ctx context.Context, err error) error {
			if apierrors.IsNotFound(err) {
				_, err = nodes.Create(ctx, latest.Load(), metav1.CreateOptions{})
			}
			return err
		}))
	if err != nil {
		return err
	}
	go func() {
		select {
		case <-controller.Ready():
			n.log.Info("registered", "node", n.object.Name)
		case <-controller.Done():
			return
		}
		for {
			select {
			case now := <-n.reachable:
				if (now == nil) != (unreachable == nil) {
					_ = provider.UpdateStatus(ctx, describe(now)) // It fails only when ctx has ended.
				}
				unreachable = now
			case <-controller.Done():
				return
			}
		}
	}()
	return controller.Run(ctx)
}

// controllerUnreachable is the condition to alert on, since a cloud's route controller rewrites NetworkUnavailable.
const controllerUnreachable corev1.NodeConditionType = "cellactor/ControllerUnreachable"

// with gives the Node with the conditions that follow from a ping's outcome, and logs that outcome.
//
// The node is always Ready, since a cloud's controller manager deletes an unknown node that is not, and then its pods.
// An absent controller shows as NetworkUnavailable, which the cluster turns into a NoSchedule taint.
// A taint of our own would need the right to change the Node, and NodeRestriction denies that to a node.
func (n *node) with(unreachable error) *corev1.Node {
	network := corev1.NodeCondition{
		Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now(),
		Reason: "ControllerReachable", Message: "the controller answers",
	}
	if unreachable != nil {
		network.Status, network.Reason, network.Message = corev1.ConditionTrue, "ControllerUnreachable", unreachable.Error()
		n.log.Warn("the controller cannot be reached, so the node takes no new pods", "error", unreachable)
	} else {
		n.log.Info("ready")
	}
	own := network
	own.Type = controllerUnreachable
	object := n.object.DeepCopy()
	object.Status.Conditions = []corev1.NodeCondition{
		{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: n.started, Reason: "KubeletReady"}, network, own,
	}
	// The cluster makes these Unknown when a lease runs out, and leaves it to the node to take that back.
	for _, kind := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
		object.Status.Conditions = append(object.Status.Conditions, corev1.NodeCondition{
			Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: n.started, Reason: "PodsHaveOwnMachines",
		})
	}
	return object
}
