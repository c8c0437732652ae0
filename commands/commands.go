// Package commands is what users can ask over NATS, and what they get back.
package commands

import "github.com/cellactor/cellactor/events"

// The subjects of commands. Each works as a request and as a bare publish.
const (
	// CreatePod takes a manifest of one or more v1 Pods, as JSON or YAML.
	CreatePod = "cell.cmd.pod.create"
	// UpdatePod takes the same as CreatePod.
	UpdatePod = "cell.cmd.pod.update"
	// DeletePod takes a Delete.
	DeletePod = "cell.cmd.pod.delete"
	// ApplySecret and ApplyConfigMap take the manifest of one such object, and
	// create or replace it.
	ApplySecret    = "cell.cmd.secret.apply"
	ApplyConfigMap = "cell.cmd.configmap.apply"
	// DeleteSecret and DeleteConfigMap take a Delete.
	DeleteSecret    = "cell.cmd.secret.delete"
	DeleteConfigMap = "cell.cmd.configmap.delete"
	// ApplyDaemonSet takes the manifest of one apps/v1 DaemonSet, and creates or
	// replaces it. DeleteDaemonSet takes a Delete.
	ApplyDaemonSet  = "cell.cmd.daemonset.apply"
	DeleteDaemonSet = "cell.cmd.daemonset.delete"
	// RegisterNode takes a Host, LabelNode a Label, TaintNode a Taint and DrainNode
	// a Drain. CordonNode, UncordonNode and DeleteNode take a Node.
	RegisterNode = "cell.cmd.node.register"
	LabelNode    = "cell.cmd.node.label"
	TaintNode    = "cell.cmd.node.taint"
	CordonNode   = "cell.cmd.node.cordon"
	UncordonNode = "cell.cmd.node.uncordon"
	DrainNode    = "cell.cmd.node.drain"
	DeleteNode   = "cell.cmd.node.delete"
	// CreateToken takes a Token, and its reply has the join token.
	CreateToken = "cell.cmd.token.create"
	// Down deletes every pod, ends every cell, and then stops the controller.
	// It answers at once with what remains, and may be repeated to see progress.
	Down = "cell.cmd.cluster.down"
)

// The subjects of queries. The answer is a Kubernetes object, or a Reply that
// refuses, which carries the header HeaderErrorCode.
const (
	// GetPod takes a Get and gives a v1 Pod.
	GetPod = "cell.query.pod.get"
	// ListPods takes a List and gives a v1 PodList.
	ListPods = "cell.query.pod.list"
	// PodOutlook takes a Get and gives an Outlook, which is empty unless the pod waits for a cell or a cloud.
	PodOutlook = "cell.query.pod.outlook"
	// RenewLease takes a Get and gives a Reply. It is a query because it records nothing.
	RenewLease = "cell.query.pod.renew"
	// TopPods takes a List and gives a page of PodMetrics, for the running pods.
	TopPods = "cell.query.pod.top"
	// GetNode takes a Get and gives a v1 Node.
	GetNode = "cell.query.node.get"
	// ListNodes takes a List and gives a v1 NodeList, without terminated cells.
	ListNodes = "cell.query.node.list"
	// TopNodes takes a List and gives a page of NodeMetrics, for the ready nodes.
	TopNodes = "cell.query.node.top"
	// GetDaemonSet and ListDaemonSets give apps/v1 DaemonSets.
	GetDaemonSet   = "cell.query.daemonset.get"
	ListDaemonSets = "cell.query.daemonset.list"
	// GetSecret and ListSecrets give v1 Secrets without their values and
	// annotations, and with KeysAnnotation.
	GetSecret   = "cell.query.secret.get"
	ListSecrets = "cell.query.secret.list"
	// GetConfigMap and ListConfigMaps give v1 ConfigMaps, whole.
	GetConfigMap   = "cell.query.configmap.get"
	ListConfigMaps = "cell.query.configmap.list"
)

// KeysAnnotation lists, with commas, the keys of a Secret that is shown.
const KeysAnnotation = "cellactor/keys"

// Headers of commands and replies.
const (
	// HeaderMessageID makes a command safe to repeat for ten minutes.
	HeaderMessageID = "Nats-Msg-Id"
	// HeaderTry numbers the tries of one HeaderMessageID. A try that arrives after a later try is dropped,
	// so that it cannot take effect after its sender has heard a refusal.
	HeaderTry = "Cellactor-Try"
	// HeaderDryRun, set to "true", gives a command's answer without its effect.
	HeaderDryRun = "Cellactor-Dry-Run"
	// HeaderError and HeaderErrorCode mark a refusal, as NATS services do.
	HeaderError     = "Nats-Service-Error"
	HeaderErrorCode = "Nats-Service-Error-Code"
)

// DefaultNamespace applies where a request names none.
const DefaultNamespace = "default"

// Delete asks for an object's deletion.
type Delete struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// UID, if set, keeps the command from touching a later object of that name.
	UID                string `json:"uid,omitempty"`
	GracePeriodSeconds *int64 `json:"gracePeriodSeconds,omitempty"`
}

// Get asks for one object.
type Get struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// UID, if set, must match. With a UID, a deleted pod is found until its name is used again, and an expired pod is found even after that.
	UID string `json:"uid,omitempty"`
}

// List asks for a page of objects, in order of namespace and name.
type List struct {
	// Namespace is empty for all namespaces.
	Namespace     string `json:"namespace,omitempty"`
	LabelSelector string `json:"labelSelector,omitempty"`
	Limit         int    `json:"limit,omitempty"`
	// Continue is metadata.continue of the previous page.
	Continue string `json:"continue,omitempty"`
}

// A WindowSize is the size of a terminal, in characters.
type WindowSize struct {
	Width  uint16 `json:"width"`
	Height uint16 `json:"height"`
}

// CommandSubject gives the subject of a command about a kind, such as "apply" or "delete".
func CommandSubject(kind events.Kind, verb string) string {
	return "cell.cmd." + string(kind) + "." + verb
}

// QuerySubject gives the subject of a query about a kind, such as "get" or "list".
func QuerySubject(kind events.Kind, verb string) string {
	return "cell.query." + string(kind) + "." + verb
}
