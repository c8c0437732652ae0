package image

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/google/go-containerregistry/pkg/authn"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/cell/idmap"
)

// ErrNeverPull marks an image that is absent and may not be pulled.
var ErrNeverPull = errors.New("the pull policy is Never")

// A Cache gives images that are ready to mount. Its user must be able to mount.
type Cache struct {
	store
	ids       idmap.Map
	transport http.RoundTripper
}

// A Request asks for an image.
type Request struct {
	Name   string
	Policy corev1.PullPolicy
	// Logins are tried in turn, and with none the pull is anonymous. The user's
	// own logins are never read.
	Logins []authn.Basic
	// Lender, if set, takes the place of Logins.
	Lender Lender
}

// An Image is unpacked.
type Image struct {
	// ID is REPOSITORY@DIGEST, or the configuration's digest if it was loaded.
	ID     string
	Config v1.Config
	// Layers are directories for overlayfs, lowest first.
	Layers []string
}

// Open makes the cache's directory if need be.
func Open(dir string, ids idmap.Map) (*Cache, error) {
	s, err := openStore(dir)
	if err != nil {
		return nil, err
	}
	return &Cache{store: s, ids: ids, transport: newTransport()}, nil
}

// Get pulls the image if the policy says so, and unpacks what has not been.
func (c *Cache) Get(ctx context.Context, request Request) (Image, error) {
	r, err := c.resolve(ctx, request)
	if err != nil {
		return Image{}, err
	}
	layers, err := c.unpack(ctx, r.Layers)
	if err != nil {
		return Image{}, fmt.Errorf("cannot unpack image %q: %w", request.Name, err)
	}
	return Image{ID: r.ID, Config: r.Config, Layers: layers}, nil
}

func (c *Cache) resolve(ctx context.Context, request Request) (record, error) {
	named, err := parseName(request.Name)
	if err != nil {
		return record{}, err
	}
	known, present := c.lookUp(named.String())
	switch {
	case present && request.Policy != corev1.PullAlways && c.entitles(known, request):
		return known, nil
	case present && request.Policy == corev1.PullNever:
		return record{}, fmt.Errorf("image %q is private, no pull secret of the pod's has pulled it here, and %w", request.Name, ErrNeverPull)
	case request.Policy == corev1.PullNever:
		return record{}, fmt.Errorf("image %q is not present, and %w", request.Name, ErrNeverPull)
	}
	var pulled record
	if request.Lender != nil {
		pulled, err = c.pullOnLoan(ctx, named, request)
	} else {
		pulled, err = c.pullWithAny(ctx, named, request.Logins, proof)
	}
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
