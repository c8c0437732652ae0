// Package gpu shares a machine's NVIDIA GPUs among pods and their containers, as
// the specs of the Container Device Interface (CDI) describe them.
package gpu

import (
	"fmt"
	"regexp"
	"slices"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"
	corev1 "k8s.io/api/core/v1"
	"tags.cncf.io/container-device-interface/pkg/cdi"

	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// SpecDirs are where a machine's CDI specs are. A later one overrides an earlier.
var SpecDirs = []string{"/etc/cdi", "/var/run/cdi"}

// namings are those of nvidia-ctk. A spec has each GPU under several, and also
// has "all" and the parts of partitioned GPUs.
var namings = []*regexp.Regexp{
	regexp.MustCompile(`^nvidia\.com/gpu=\d+$`),
	regexp.MustCompile(`^nvidia\.com/gpu=gpu\d+$`),
	regexp.MustCompile(`^nvidia\.com/gpu=GPU-`),
}

// A Share is some of a machine's GPUs.
type Share struct {
	specs *cdi.Cache
	names []string
}

// find gives every GPU, and what is wrong with the specs that it had to pass over.
func find(dirs []string) (Share, error) {
	cache, err := cdi.NewCache(cdi.WithSpecDirs(dirs...), cdi.WithAutoRefresh(false))
	if err != nil {
		return Share{}, err
	}
	all, err := Share{specs: cache}, cache.Refresh()
	for _, naming := range namings {
		if all.names = slices.DeleteFunc(cache.ListDevices(), func(name string) bool { return !naming.MatchString(name) }); len(all.names) > 0 {
			break
		}
	}
	return all, err
}

// Count is how many GPUs the specs in dirs describe.
func Count(dirs []string) int {
	all, _ := find(dirs) // a pod that is short of GPUs is told why
	return len(all.names)
}

// A Pool lends a machine's GPUs to its pods. It is safe for concurrent use.
type Pool struct {
	dirs []string

	mu sync.Mutex
	// lent has the names of each owner's GPUs.
	lent map[string][]string
}

// NewPool makes the pool of the GPUs that the specs in dirs describe.
func NewPool(dirs []string) *Pool { return &Pool{dirs: dirs, lent: map[string][]string{}} }

// Release takes an owner's GPUs back, once its containers have ended.
func (p *Pool) Release(owner string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.lent, owner)
}

// Assign gives a share to each container that has a limit, by its name. No two
// that run at the same time, in whichever pods, have a GPU in common.
func (p *Pool) Assign(owner string, pod *corev1.Pod) (map[string]Share, error) {
	needed := podspec.Limit(pod, podspec.GPU)
	if needed.IsZero() {
		return nil, nil
	}
	all, broken := find(p.dirs)
	if needed.CmpInt64(int64(len(all.names))) > 0 {
		why := "the machine's image needs NVIDIA's driver and Container Toolkit (nvidia-ctk)"
		if broken != nil {
			why = broken.Error()
		}
		return nil, fault.New(fault.Permanent, "resources.limits[%s]: the pod needs %s, and this cell has drivers for %d: %s", podspec.GPU,
			&needed, len(all.names), why)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	free := slices.Clone(all.names)
	for _, names := range p.lent {
		free = slices.DeleteFunc(free, func(name string) bool { return slices.Contains(names, name) })
	}
	if needed.CmpInt64(int64(len(free))) > 0 {
		return nil, fault.New(fault.Cell, "resources.limits[%s]: the pod needs %s, and other pods have all but %d of this node's", podspec.GPU,
			&needed, len(free))
	}
	own := free[:needed.Value()]
	shares, err := divide(Share{all.specs, own}, pod)
	if err == nil {
		p.lent[owner] = own
	}
	return shares, err
}

func divide(all Share, pod *corev1.Pod) (map[string]Share, error) {
	shares, free := map[string]Share{}, all.names
	for i, c := range podspec.Containers(pod) {
		count := c.Resources.Limits.Name(podspec.GPU, "").Value()
		if count <= 0 {
			continue
		}
		if count > int64(len(free)) {
			return nil, fault.New(fault.Permanent, "resources.limits[%s] must be whole numbers", podspec.GPU)
		}
		shares[c.Name] = Share{all.specs, free[:count]}
		// An init container has ended before the next container starts.
		if i >= len(pod.Spec.InitContainers) || podspec.IsSidecar(c) {
			free = free[count:]
		}
	}
	return shares, nil
}

// AddTo gives a container the device nodes, and the driver's libraries and hooks.
func (s Share) AddTo(spec *specs.Spec) error {
	if _, err := s.specs.InjectDevices(spec, s.names...); err != nil {
		return fmt.Errorf("give the container its GPUs: %w", err)
	}
	return nil
}
