package testbed

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// The credentials for repositories under private/.
const (
	User     = "ci"
	Password = "p:q"
)

// A Registry is an OCI registry on loopback that lasts as long as its test.
type Registry struct {
	// Host is the registry's host and port.
	Host string

	server  *httptest.Server
	handler http.Handler
	mu      sync.Mutex
	asked   []string
}

// NewRegistry starts an empty registry.
func NewRegistry(t testing.TB) *Registry {
	t.Helper()
	r := &Registry{}
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	r.handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.mu.Lock()
		r.asked = append(r.asked, req.Method+" "+req.URL.Path)
		r.mu.Unlock()
		guarded := req.URL.Path == "/v2/" || strings.HasPrefix(req.URL.Path, "/v2/private/")
		if user, password, _ := req.BasicAuth(); guarded && (user != User || password != Password) {
			w.Header().Set("WWW-Authenticate", `Basic realm="testbed"`)
			http.Error(w, `{"errors":[{"code":"UNAUTHORIZED"}]}`, http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, req)
	})
	r.server = httptest.NewServer(r.handler)
	t.Cleanup(r.Close)
	r.Host = r.server.Listener.Addr().String()
	return r
}

// ServeHTTP lets a test put a server of its own before the registry.
func (r *Registry) ServeHTTP(w http.ResponseWriter, req *http.Request) { r.handler.ServeHTTP(w, req) }

// Front starts such a server, and gives its host. It gets the requests whose path ends in suffix, and the registry all others.
func (r *Registry) Front(t testing.TB, suffix string, handle http.HandlerFunc) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if strings.HasSuffix(req.URL.Path, suffix) {
			handle(w, req)
		} else {
			r.ServeHTTP(w, req)
		}
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.Listener.Addr().String()
}

// Close stops the registry.
func (r *Registry) Close() { r.server.Close() }

// Push stores an image or an index as, say, "app:1", and gives its full name.
func (r *Registry) Push(t testing.TB, tag string, image remote.Taggable) string {
	t.Helper()
	full := r.Host + "/" + tag
	ref, err := name.ParseReference(full)
	if err == nil {
		err = remote.Push(ref, image, remote.WithAuth(&authn.Basic{Username: User, Password: Password}))
	}
	if err != nil {
		t.Fatalf("push %s: %v", full, err)
	}
	return full
}

// PushProbe stores ProbeImage as probe:1, and gives its full name.
func (r *Registry) PushProbe(t testing.TB) string {
	t.Helper()
	return r.Push(t, "probe:1", ProbeImage(t))
}

// PushBusybox stores busybox, app and private/busybox, each tagged 1 and latest.
func (r *Registry) PushBusybox(t testing.TB) {
	t.Helper()
	for repository, image := range busyboxImages(t) {
		r.Push(t, repository+":1", image)
		r.Push(t, repository+":latest", image)
	}
}

// Requests counts the requests so far whose "METHOD /path" starts with prefix.
func (r *Registry) Requests(prefix string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	count := 0
	for _, request := range r.asked {
		if strings.HasPrefix(request, prefix) {
			count++
		}
	}
	return count
}
