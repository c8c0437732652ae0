package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/system/loopback"
)

var acceptManifests = http.Header{"Accept": {strings.Join([]string{
	string(types.OCIImageIndex), string(types.OCIManifestSchema1), string(types.DockerManifestList), string(types.DockerManifestSchema2),
}, ",")}}

// A network is the way to registries.
type network struct {
	// transport is for those without an authority of their own.
	transport  http.RoundTripper
	backoff    backoff.Policy
	registries workload.Registries
}

func newNetwork() network { return network{transport: newTransport(""), backoff: retryBackoff} }

// A source is an image's repository at its registry or at a mirror. It speaks the distribution protocol itself, and leaves only
// the login to go-containerregistry, whose client can neither resume a download nor follow a redirect to a private address.
type source struct {
	named  reference.Named
	client *http.Client
	// foreign is for the URLs that an image's author has chosen. It has no login, and none of the registry's rights.
	foreign *http.Client
	// base is the repository's URL, and query is added to each request.
	base, query string
	backoff     backoff.Policy
}

// origin logs in to the image's own registry.
func (n network) origin(ctx context.Context, named reference.Named, auth authn.Authenticator) (*source, error) {
	host := reference.Domain(named)
	settings, configured := n.registries[host]
	return n.connect(ctx, named, host, reference.Path(named), auth, settings.CA, configured)
}

func (n network) mirrorsOf(named reference.Named) []string {
	return n.registries[reference.Domain(named)].Mirrors
}

// mirror takes no login, since those of a pod are for the image's own registry.
func (n network) mirror(ctx context.Context, named reference.Named, mirror string) (*source, error) {
	host, prefix, _ := strings.Cut(mirror, "/")
	authorities := n.registries[reference.Domain(named)].CA + n.registries[host].CA
	s, err := n.connect(ctx, named, host, path.Join(prefix, reference.Path(named)), authn.Anonymous, authorities, true)
	if err != nil {
		return nil, err
	}
	// As from containerd, this tells a mirror of several registries which one is meant.
	s.query = "?ns=" + url.QueryEscape(reference.Domain(named))
	return s, nil
}

func (n network) connect(
	ctx context.Context, named reference.Named, host, repository string, auth authn.Authenticator, authorities string, configured bool,
) (*source, error) {
	var options []name.Option
	if loopback.Is(host) {
		options = append(options, name.Insecure)
	}
	registry, err := name.NewRegistry(host, options...)
	if err != nil {
		return nil, err
	}
	base := url.URL{Scheme: registry.Scheme(), Host: registry.RegistryStr(), Path: "/v2/" + repository}
	way := n.transport
	if authorities != "" {
		way = newTransport(authorities)
	}
	way = transport.NewUserAgent(retrying{guarded{way, base.Hostname(), configured}, n.backoff}, "cellactor")
	way, err = transport.NewWithContext(ctx, registry, auth, way, []string{"repository:" + repository + ":pull"})
	if err != nil {
		return nil, err
	}
	foreign := transport.NewUserAgent(retrying{guarded{next: n.transport}, n.backoff}, "cellactor")
	return &source{
		named: named, client: &http.Client{Transport: way}, foreign: &http.Client{Transport: foreign}, base: base.String(), backoff: n.backoff,
	}, nil
}

func (s *source) url(kind, id string) string { return s.base + "/" + kind + "/" + id + s.query }

func ask(ctx context.Context, client *http.Client, method, address string, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header = header.Clone()
	response, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		failed.URL, _, _ = strings.Cut(failed.URL, "?") // The query of a redirect may be a signature.
	}
	if err != nil {
		return nil, err
	}
	if err := transport.CheckError(response, http.StatusOK, http.StatusPartialContent); err != nil {
		response.Body.Close()
		return nil, err
	}
	return response, nil
}

// statusOf gives 0 unless the error is a registry's answer.
func statusOf(err error) int {
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		return answer.StatusCode
	}
	return 0
}

// wanted gives the image's tag or digest, and the digest again if it is one.
func (s *source) wanted() (id string, pinned v1.Hash, err error) {
	if digested, ok := s.named.(reference.Digested); ok {
		pinned, err = v1.NewHash(digested.Digest().String())
		return pinned.String(), pinned, err
	}
	return reference.TagNameOnly(s.named).(reference.Tagged).Tag(), pinned, nil
}

// head gives the digest that the name stands for now, or the zero digest if the registry does not say.
// Registries that ration pulls do not count a HEAD.
func (s *source) head(ctx context.Context) (v1.Hash, error) {
	id, pinned, err := s.wanted()
	if err != nil {
		return v1.Hash{}, err
	}
	response, err := ask(ctx, s.client, http.MethodHead, s.url("manifests", id), acceptManifests)
	if err != nil {
		return v1.Hash{}, err
	}
	response.Body.Close()
	// A 200 alone proves nothing: a sign-in page gives one too.
	if digest, err := v1.NewHash(response.Header.Get("Docker-Content-Digest")); err == nil && (pinned == v1.Hash{} || digest == pinned) {
		return digest, nil
	}
	return v1.Hash{}, nil
}

// resolve is head for any registry. If it has had to fetch the manifest, it gives that too.
func (s *source) resolve(ctx context.Context) (digest v1.Hash, manifest []byte, err error) {
	digest, err = s.head(ctx)
	// The answer to a HEAD has no body that could say what is wrong, and some registries serve only GET.
	status := statusOf(err)
	if digest != (v1.Hash{}) || err != nil && (status == 0 || isTransient(status)) {
		return digest, nil, err
	}
	id, pinned, _ := s.wanted() // It has served the HEAD.
	if pinned != (v1.Hash{}) {
		manifest, err = s.document(ctx, manifests, pinned)
		return pinned, manifest, err
	}
	if manifest, err = s.read(ctx, manifests, id); err != nil {
		return v1.Hash{}, nil, err
	}
	return digestOf(manifest), manifest, nil
}

// document implements documents.
func (s *source) document(ctx context.Context, kind documentKind, digest v1.Hash) ([]byte, error) {
	text, err := s.read(ctx, kind, digest.String())
	if err != nil {
		return nil, err
	}
	return text, verifyDocument(ctx, text, digest)
}

func (s *source) read(ctx context.Context, kind documentKind, id string) ([]byte, error) {
	header := acceptManifests
	if kind != manifests {
		header = http.Header{}
	}
	for try := 1; ; try++ {
		response, err := ask(ctx, s.client, http.MethodGet, s.url(string(kind), id), header)
		if err != nil {
			return nil, err
		}
		text, err := readDocument(response.Body)
		response.Body.Close()
		if try == maxTries || !isCut(err) || !backoff.Sleep(ctx, s.backoff.Delay(try, id)) {
			return text, err
		}
	}
}

// openBlob gives a blob from an offset on.
func (s *source) openBlob(ctx context.Context, blob v1.Descriptor, offset int64) (io.ReadCloser, error) {
	header := http.Header{}
	if offset > 0 {
		header.Set("Range", fmt.Sprintf("bytes=%d-%d", offset, blob.Size-1))
	}
	response, err := s.askForBlob(ctx, blob, header)
	if statusOf(err) == http.StatusRequestedRangeNotSatisfiable {
		response, err = s.askForBlob(ctx, blob, http.Header{})
	}
	if err != nil {
		return nil, err
	}
	// A server that ignores the range starts from 0.
	var start int64
	if span := response.Header.Get("Content-Range"); span != "" || response.StatusCode == http.StatusPartialContent {
		if _, err := fmt.Sscanf(span, "bytes %d-", &start); err != nil || start < 0 || start > offset {
			response.Body.Close()
			return nil, fmt.Errorf("asked for the bytes from %d on, and got the range %q", offset, span)
		}
	}
	if _, err := io.CopyN(io.Discard, response.Body, offset-start); err != nil {
		response.Body.Close()
		return nil, fmt.Errorf("the registry ignores Range, and did not get to byte %d again: %w", offset, err)
	}
	return response.Body, nil
}

// askForBlob turns to a foreign layer's own URLs if the registry lacks it.
func (s *source) askForBlob(ctx context.Context, blob v1.Descriptor, header http.Header) (*http.Response, error) {
	response, err := ask(ctx, s.client, http.MethodGet, s.url("blobs", blob.Digest.String()), header)
	for _, foreign := range blob.URLs[:min(len(blob.URLs), maxTries)] {
		if statusOf(err) == http.StatusNotFound {
			response, err = ask(ctx, s.foreign, http.MethodGet, foreign, header)
		}
	}
	return response, err
}
