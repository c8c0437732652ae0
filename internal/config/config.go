// Package config is the controller's configuration file.
package config

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/manifest"
	"github.com/cellactor/cellactor/internal/provider"
)

// Providers are the names that Config.Provider may have.
var Providers = []string{"local", "ec2", "fake", provider.None}

const (
	minDuration    = 10 * time.Millisecond
	maxCount       = 1_000_000
	minCostPerHour = 0.0001
	maxCostPerHour = 1_000_000
	minOutputAge   = time.Second
	minOutputBytes = 1 << 20
	maxOutputBytes = 1 << 40
)

// Config has a default for everything.
type Config struct {
	Provider  string     `json:"provider"`
	WarmPools []WarmPool `json:"warmPools"`
	Limits    Limits     `json:"limits"`
	Health    Health     `json:"health"`
	Deadlines Deadlines  `json:"deadlines"`
	Output    Output     `json:"output"`
	Pods      Pods       `json:"pods"`
	Secrets   Secrets    `json:"secrets"`
	Nodes     Nodes      `json:"nodes"`
	Cells     Cells      `json:"cells"`
	EC2       EC2        `json:"ec2"`
	TLS       TLS        `json:"tls"`
}

// Pods holds what applies to every pod.
type Pods struct {
	// Allow lists the privileges that pods may have on somebody's computer.
	Allow         []provider.Privilege `json:"allow"`
	ClusterDNS    []string             `json:"clusterDNS"`
	ClusterDomain string               `json:"clusterDomain"`
	// KeepFinished is how long a finished pod stays listed, and keeps its name.
	KeepFinished metav1.Duration `json:"keepFinished"`
}

// Secrets says how Secrets and ConfigMaps are encrypted.
type Secrets struct {
	// KeyFile is an absolute path. It defaults to one in the data directory.
	KeyFile string `json:"keyFile"`
}

// A WarmPool keeps idle cells, with images pulled ahead.
type WarmPool struct {
	// InstanceType defaults to what a pod with no requests gets.
	InstanceType string   `json:"instanceType"`
	Count        int      `json:"count"`
	Images       []string `json:"images"`
}

// Limits bound the fleet.
type Limits struct {
	MaxCells int `json:"maxCells"`
	// MaxCostPerHour is in US dollars.
	MaxCostPerHour *float64 `json:"maxCostPerHour"`
	// MaxWaitingPods bounds those that have no cell, and CommandsPerSecond what one user sends.
	MaxWaitingPods    int `json:"maxWaitingPods"`
	CommandsPerSecond int `json:"commandsPerSecond"`
}

// Health holds the times by which nodes and machines are judged.
type Health struct {
	Heartbeat    metav1.Duration `json:"heartbeat"`
	UnknownAfter metav1.Duration `json:"unknownAfter"`
	LostAfter    metav1.Duration `json:"lostAfter"`
	// ListEvery is how often the provider's machines are searched for orphans.
	ListEvery metav1.Duration `json:"listEvery"`
}

// Deadlines keep a cell that gets nowhere from costing money for ever.
type Deadlines struct {
	Boot  metav1.Duration `json:"boot"`
	Start metav1.Duration `json:"start"`
}

// Output bounds what is kept of containers' output.
type Output struct {
	MaxAge    metav1.Duration   `json:"maxAge"`
	MaxPerPod resource.Quantity `json:"maxPerPod"`
}

// Default is the configuration without a file.
func Default() Config {
	of := func(d time.Duration) metav1.Duration { return metav1.Duration{Duration: d} }
	return Config{
		Provider: "local",
		Limits:   Limits{MaxCells: 100, MaxWaitingPods: 100_000, CommandsPerSecond: 10_000},
		Health: Health{
			Heartbeat: of(3 * time.Second), UnknownAfter: of(10 * time.Second), LostAfter: of(30 * time.Second),
			ListEvery: of(30 * time.Second),
		},
		Deadlines: Deadlines{Boot: of(5 * time.Minute), Start: of(10 * time.Minute)},
		Output:    Output{MaxAge: of(7 * 24 * time.Hour), MaxPerPod: resource.MustParse("128Mi")},
		Pods:      Pods{Allow: []provider.Privilege{provider.HostNetwork, provider.HostPorts}, ClusterDomain: "cluster.local", KeepFinished: of(24 * time.Hour)},
		EC2: EC2{
			DefaultSize: Size{CPU: resource.MustParse("250m"), Memory: resource.MustParse("512Mi"), Disk: resource.MustParse("20Gi")},
			AloneFor:    of(time.Hour),
		},
	}
}

// Load reads a file over the defaults in c, and checks the result.
func Load(c Config, path string) (Config, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Config{}, fmt.Errorf("read the configuration: %w", err)
	}
	if c, err = Parse(c, data); err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// Parse is Load for a file's contents.
func Parse(c Config, data []byte) (Config, error) {
	if err := manifest.Document(data, &c); err != nil {
		return Config{}, err
	}
	return c, c.Check()
}

// Check refuses the first field that cannot be honoured.
func (c Config) Check() error {
	if !slices.Contains(Providers, c.Provider) {
		return commands.RefuseField("provider", "%q is not one of %s", c.Provider, strings.Join(Providers, ", "))
	}
	for _, limit := range []struct {
		field string
		value int
	}{{"maxCells", c.Limits.MaxCells}, {"maxWaitingPods", c.Limits.MaxWaitingPods}, {"commandsPerSecond", c.Limits.CommandsPerSecond}} {
		if limit.value < 1 || limit.value > maxCount {
			return commands.RefuseField("limits."+limit.field, "must be from 1 to %d", maxCount)
		}
	}
	if cost := c.Limits.MaxCostPerHour; cost != nil && !(*cost >= minCostPerHour && *cost <= maxCostPerHour) {
		return commands.RefuseField("limits.maxCostPerHour", "must be from %g to %d dollars; leave it out for no limit", minCostPerHour, maxCostPerHour)
	}
	if size := c.Output.MaxPerPod; size.CmpInt64(minOutputBytes) < 0 || size.CmpInt64(maxOutputBytes) > 0 {
		return commands.RefuseField("output.maxPerPod", "must be from 1Mi to 1Ti")
	}
	if file := c.Secrets.KeyFile; file != "" && !filepath.IsAbs(file) {
		return commands.RefuseField("secrets.keyFile", "must be an absolute path")
	}
	return cmp.Or(c.checkTimes(), c.checkPools(), c.Pods.check(), c.EC2.check(c.Provider == "ec2"), c.TLS.check(), c.Nodes.check(), c.Cells.check())
}

// Ineffective names what is set, and does nothing with this provider.
func (c Config) Ineffective() (fields []string) {
	isEC2, defaults := c.Provider == "ec2", Default()
	for field, unused := range map[string]bool{
		"ec2":                   !isEC2 && !equality.Semantic.DeepEqual(c.EC2, defaults.EC2),
		"limits.maxCostPerHour": !isEC2 && c.Limits.MaxCostPerHour != nil,
		"nodes.discover":        !isEC2 && c.Nodes.Discover != "",
		"cells":                 c.Provider == provider.None && len(c.Cells.Labels)+len(c.Cells.Taints) > 0,
	} {
		if unused {
			fields = append(fields, field)
		}
	}
	slices.Sort(fields)
	return fields
}

func (p Pods) check() error {
	const maxNameservers = 3
	for i, privilege := range p.Allow {
		if !slices.Contains(provider.Privileges, privilege) {
			return commands.RefuseField(fmt.Sprintf("pods.allow[%d]", i), "%q is not one of %v", privilege, provider.Privileges)
		}
	}
	for i, server := range p.ClusterDNS {
		if net.ParseIP(server) == nil || i >= maxNameservers {
			return commands.RefuseField(fmt.Sprintf("pods.clusterDNS[%d]", i), "takes up to %d IP addresses, and got %q", maxNameservers, server)
		}
	}
	if problems := validation.IsDNS1123Subdomain(p.ClusterDomain); len(problems) > 0 {
		return commands.RefuseField("pods.clusterDomain", "%s", problems[0])
	}
	return nil
}

func (c Config) checkTimes() error {
	health := c.Health
	for _, t := range []struct {
		field        string
		value, least time.Duration
		because      string
	}{
		{"health.heartbeat", health.Heartbeat.Duration, minDuration, ""},
		{"health.unknownAfter", health.UnknownAfter.Duration, health.Heartbeat.Duration * 3 / 2, ", which is 1.5 times health.heartbeat"},
		{"health.lostAfter", health.LostAfter.Duration, health.UnknownAfter.Duration, ", which is health.unknownAfter"},
		{"health.listEvery", health.ListEvery.Duration, minDuration, ""},
		{"deadlines.boot", c.Deadlines.Boot.Duration, time.Second, ""},
		{"deadlines.start", c.Deadlines.Start.Duration, time.Second, ""},
		{"pods.keepFinished", c.Pods.KeepFinished.Duration, time.Second, ""},
		{"ec2.aloneFor", c.EC2.AloneFor.Duration, time.Second, ""},
		{"output.maxAge", c.Output.MaxAge.Duration, minOutputAge, ""},
	} {
		if t.value < t.least {
			return commands.RefuseField(t.field, "is %s, and must be at least %s%s", t.value, t.least, t.because)
		}
	}
	return nil
}

func (c Config) checkPools() error {
	room := c.Limits.MaxCells
	for i, pool := range c.WarmPools {
		field := fmt.Sprintf("warmPools[%d]", i)
		switch {
		case c.Provider == provider.None:
			return commands.RefuseField(field, "the provider none has no cells to keep warm")
		case pool.Count < 0:
			return commands.RefuseField(field+".count", "must not be negative")
		case c.Provider == "local" && pool.InstanceType != "" && pool.InstanceType != "local":
			return commands.RefuseField(field+".instanceType", "local cells have no type %q; leave it out", pool.InstanceType)
		case pool.Count > room:
			return commands.RefuseField(field+".count", "the pools together exceed limits.maxCells, which is %d", c.Limits.MaxCells)
		}
		room -= pool.Count
		for j, image := range pool.Images {
			if _, err := name.ParseReference(image); err != nil {
				return commands.RefuseField(fmt.Sprintf("%s.images[%d]", field, j), "%q is not the name of an image", image)
			}
		}
	}
	return nil
}
