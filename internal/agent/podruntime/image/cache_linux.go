package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/google/go-containerregistry/pkg/authn"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/podruntime/filelock"
	"github.com/cellactor/cellactor/internal/agent/podruntime/idmap"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/workload"
)

// ErrNeverPull marks an image that is absent and may not be pulled.
var ErrNeverPull = errors.New("the pull policy is Never")

// A Cache gives images that are ready to mount. Its user must be able to mount.
type Cache struct {
	store
	network
	ids idmap.Map

	// These are set in the copy that serves one Get.
	meter      *Meter
	repository string
	downloaded bool
}

// A Request asks for an image.
type Request struct {
	Name   string
	Policy corev1.PullPolicy
	// Logins are tried in turn, and with none the pull is anonymous. The user's
	// own logins are never read.
	Logins []authn.Basic
	// Lender, if set, takes the place of Logins.
	Lender     Lender
	Registries workload.Registries
	// Loaded, if set, is fetched from the Store whatever the policy, and no registry is asked.
	Loaded *events.LoadedImage
	Store  files.Remote
	// Meter, if set, can be read while Get runs.
	Meter *Meter
}

// An Image is unpacked.
type Image struct {
	// ID is REPOSITORY@DIGEST, or the configuration's digest if it was loaded.
	ID     string
	Config v1.Config
	// Layers are directories for overlayfs, lowest first.
	Layers []string
	// Downloaded says that the cache did not have the image yet.
	Downloaded bool

	leases *filelock.Table
}

// Release lets the image be removed from the cache. It is safe to repeat, and on the zero Image.
func (i Image) Release() { i.leases.Close() }

// Open makes the cache's directory if need be.
func Open(dir string, ids idmap.Map) (*Cache, error) {
	s, err := openStore(dir)
	if err != nil {
		return nil, err
	}
	return &Cache{store: s, ids: ids, network: newNetwork()}, nil
}

// Get pulls the image if the policy says so, and unpacks what has not been. The image
// stays in the cache until it is released.
func (c *Cache) Get(ctx context.Context, request Request) (Image, error) {
	s, err := c.leasing()
	if err != nil {
		return Image{}, fmt.Errorf("open the image cache: %w", err)
	}
	holder := &Cache{store: s, ids: c.ids, network: c.network, meter: cmp.Or(request.Meter, &Meter{})}
	holder.registries = request.Registries
	found, err := holder.get(ctx, request)
	if err != nil {
		s.leases.Close()
	}
	return found, err
}

func (c *Cache) get(ctx context.Context, request Request) (Image, error) {
	r, err := c.resolve(ctx, request)
	if err != nil {
		return Image{}, err
	}
	layers, err := c.unpack(ctx, r.Layers)
	if err != nil {
		return Image{}, fmt.Errorf("cannot unpack image %q: %w", request.Name, err)
	}
	return Image{ID: r.ID, Config: r.Config, Layers: layers, Downloaded: c.downloaded, leases: c.leases}, nil
}

func (c *Cache) resolve(ctx context.Context, request Request) (record, error) {
	named, err := parseName(request.Name)
	if err != nil {
		return record{}, err
	}
	if request.Loaded != nil {
		fetched, err := c.fetch(ctx, request.Store, *request.Loaded)
		return fetched, explainFetch(request.Name, err)
	}
	c.repository = named.Name()
	known, present := c.lookUp(ctx, named.String())
	touch(c.namePath(named.String()))
	switch {
	case present && request.Policy != corev1.PullAlways && c.entitles(ctx, known, request):
		return known, nil
	case present && request.Policy == corev1.PullNever:
		return record{}, fmt.Errorf("image %q is private, no pull secret of the pod's has pulled it here, and %w", request.Name, ErrNeverPull)
	case request.Policy == corev1.PullNever:
		return record{}, fmt.Errorf("image %q is not present, and %w", request.Name, ErrNeverPull)
	}
	c.measure(nil, nil)
	pulled, err := c.pullFromAnywhere(ctx, named, request)
	switch {
	case err == nil:
		return pulled, nil
	case known.Loaded:
		return record{}, fmt.Errorf("image %q was loaded, but the pull policy is Always, the default for the tag latest: "+
			"set imagePullPolicy: IfNotPresent to use it. The pull failed: %w", request.Name, err)
	default:
		return record{}, fmt.Errorf("cannot pull image %q: %w", request.Name, err)
	}
}
