package image

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"runtime"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/cellactor/cellactor/internal/loopback"
)

var inspecting = newTransport()

// Architectures asks an image's registry which ones it has for Linux. The logins
// are tried in turn, and with none the request is anonymous.
func Architectures(ctx context.Context, image string, logins []authn.Basic) (architectures []string, err error) {
	named, err := parseName(image)
	if err != nil {
		return nil, err
	}
	if len(logins) == 0 {
		return platformsOf(ctx, named, authn.Anonymous)
	}
	for _, login := range logins {
		if architectures, err = platformsOf(ctx, named, &login); err == nil {
			break
		}
	}
	return architectures, err
}

func platformsOf(ctx context.Context, named reference.Named, auth authn.Authenticator) (architectures []string, err error) {
	puller, ref, err := reach(named, auth, inspecting)
	if err != nil {
		return nil, err
	}
	found, err := puller.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	if !found.MediaType.IsIndex() {
		return soleArchitecture(found)
	}
	index, err := v1.ParseIndexManifest(bytes.NewReader(found.Manifest))
	if err != nil {
		return nil, err
	}
	for _, entry := range index.Manifests {
		if entry.Platform != nil && entry.Platform.OS == "linux" {
			architectures = append(architectures, entry.Platform.Architecture)
		}
	}
	return architectures, nil
}

func soleArchitecture(found *remote.Descriptor) ([]string, error) {
	image, err := found.Image()
	if err != nil {
		return nil, err
	}
	if _, err := boundedManifest(image); err != nil {
		return nil, err
	}
	config, err := image.ConfigFile()
	if err != nil {
		return nil, err
	}
	return []string{config.Architecture}, nil
}

// boundedManifest refuses an image whose configuration is too large to read.
func boundedManifest(image v1.Image) (*v1.Manifest, error) {
	manifest, err := image.Manifest()
	if err == nil && (manifest.Config.Size < 0 || manifest.Config.Size > maxConfigBytes) {
		err = fmt.Errorf("the image's configuration has %d bytes; the limit is %d", manifest.Config.Size, maxConfigBytes)
	}
	return manifest, err
}

func reach(named reference.Named, auth authn.Authenticator, transport http.RoundTripper) (*remote.Puller, name.Reference, error) {
	var options []name.Option
	if loopback.Is(reference.Domain(named)) {
		options = append(options, name.Insecure)
	}
	ref, err := name.ParseReference(named.String(), options...)
	if err != nil {
		return nil, nil, err
	}
	puller, err := remote.NewPuller(
		remote.WithAuth(auth), remote.WithTransport(transport), remote.WithUserAgent("cellactor"),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}),
	)
	return puller, ref, err
}
