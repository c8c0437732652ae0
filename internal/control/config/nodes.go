package config

import (
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/kube/manifest"
)

// Nodes says which of the user's own machines to expect.
type Nodes struct {
	Static []commands.Host `json:"static"`
	// DefaultCapacity is for the static nodes that state none.
	DefaultCapacity corev1.ResourceList `json:"defaultCapacity"`
	// Discover is a regular expression for the whole names of the provider's instances that are hosts.
	Discover string `json:"discover"`
}

// Cells holds what every new cell is given.
type Cells struct {
	Labels map[string]string `json:"labels"`
	Taints []corev1.Taint    `json:"taints"`
}

// Declared gives the static nodes of a configuration that has been checked, each with its name and capacity.
func (n Nodes) Declared() []commands.Host {
	hosts := slices.Clone(n.Static)
	for i, host := range hosts {
		hosts[i].Name, _ = manifest.Host(host, nil)
		if len(host.Capacity) == 0 {
			hosts[i].Capacity = n.DefaultCapacity
		}
	}
	return hosts
}

// Pattern is nil if nothing is to be discovered.
func (n Nodes) Pattern() *regexp.Regexp {
	if n.Discover == "" {
		return nil
	}
	return regexp.MustCompile("^(?:" + n.Discover + ")$")
}

func (n Nodes) check() error {
	path, names, addresses := field.NewPath("nodes"), map[string]bool{}, map[string]bool{}
	for i, host := range n.Static {
		path := path.Child("static").Index(i)
		name, err := manifest.Host(host, path)
		if err != nil {
			return err
		}
		switch {
		case host.Address != "" && addresses[host.Address]:
			return commands.RefuseField(path.String(), "an earlier node has the address %s", host.Address)
		case names[name]:
			return commands.RefuseField(path.String(), "an earlier node has the name %s", name)
		}
		names[name], addresses[host.Address] = true, true
	}
	for _, expression := range []string{n.Discover, "(?:" + n.Discover + ")"} {
		if _, err := regexp.Compile(expression); err != nil {
			return commands.RefuseField("nodes.discover", "%v", err)
		}
	}
	return manifest.Capacity(path.Child("defaultCapacity"), n.DefaultCapacity)
}

func (c Cells) check() error {
	return manifest.LabelsAndTaints(field.NewPath("cells"), c.Labels, c.Taints)
}
