package commands

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Host is a machine of the user's that is expected to join. It needs a name, an address or both. A
// missing name is derived from the address.
type Host struct {
	Name string `json:"name,omitempty"`
	// Address is an IP address. An agent that has it joins as this node.
	Address string            `json:"address,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
	Taints  []corev1.Taint    `json:"taints,omitempty"`
	// Capacity is shown until the agent reports its own.
	Capacity corev1.ResourceList `json:"capacity,omitempty"`
}

// A Node names the node that a command is about.
type Node struct {
	Name string `json:"name"`
}

// Label sets a node's labels, and removes those whose value is null.
type Label struct {
	Name   string             `json:"name"`
	Labels map[string]*string `json:"labels"`
	// Overwrite allows a label to change its value.
	Overwrite bool `json:"overwrite,omitempty"`
}

// Taint removes a node's taints by key and, if that is given, effect, and adds others.
type Taint struct {
	Name      string         `json:"name"`
	Add       []corev1.Taint `json:"add,omitempty"`
	Remove    []corev1.Taint `json:"remove,omitempty"`
	Overwrite bool           `json:"overwrite,omitempty"`
}

// Drain cordons a node, and moves its workloads. A pod with restartPolicy Never
// cannot move: it is left to finish or, with Force, stopped and failed.
type Drain struct {
	Name  string `json:"name"`
	Force bool   `json:"force,omitempty"`
}

// Token asks for a token with which one host can join.
type Token struct {
	// TTL is how long the token is valid: 15 minutes by default, and a day at most.
	TTL metav1.Duration `json:"ttl,omitzero"`
	// Node, if set, is the only node name that the token is valid for.
	Node string `json:"node,omitempty"`
	// URL is where the host reaches the controller, if not at the controller's own address.
	URL string `json:"url,omitempty"`
}
