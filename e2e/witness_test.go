//go:build e2e && linux

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// hostAddress is where a pod finds its host, which is the test's namespace.
const hostAddress = "10.213.0.1"

// A witness is a web server that containers call. It knows how often a command
// ran without asking the product, and can hold a command until the test is ready.
type witness struct {
	t testing.TB
	// host and port are where containers find it.
	host string
	port int

	mu       sync.Mutex
	calls    map[string]int
	releases map[string]chan struct{}
}

func newWitness(t testing.TB) *witness {
	t.Helper()
	// The host has its address only while there is a pod.
	listener, err := net.Listen("tcp4", ":0")
	testbed.Must(t, err)
	w := &witness{
		t: t, host: hostAddress, port: listener.Addr().(*net.TCPAddr).Port, calls: map[string]int{}, releases: map[string]chan struct{}{},
	}
	server := &http.Server{Handler: w}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return w
}

// A call under a name with one of these prefixes does more than report.
const (
	// numbered is answered with the count of calls under the name.
	numbered = "numbered/"
	// meeting is followed by a number, and is answered once there have been so many calls.
	meeting = "meeting/"
)

func (w *witness) ServeHTTP(answer http.ResponseWriter, request *http.Request) {
	name := strings.TrimPrefix(request.URL.Path, "/")
	w.mu.Lock()
	w.calls[name]++
	if strings.HasPrefix(name, meeting) && w.calls[name] == 1 {
		w.releases[name] = make(chan struct{})
	}
	if strings.HasPrefix(name, fmt.Sprint(meeting, w.calls[name], "/")) {
		close(w.releases[name])
	}
	if strings.HasPrefix(name, numbered) {
		fmt.Fprint(answer, w.calls[name])
	}
	release, held := w.releases[name]
	w.mu.Unlock()
	if held {
		select {
		case <-release:
		case <-request.Context().Done():
		}
	}
}

// call gives a shell command that reports under the name.
func (w *witness) call(name string) string {
	return fmt.Sprintf("wget -qO- http://%s:%d/%s", w.host, w.port, name)
}

// hold keeps calls under the name from returning until they are released.
func (w *witness) hold(name string) (release func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	released := make(chan struct{})
	w.releases[name] = released
	return func() { close(released) }
}

func (w *witness) count(name string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.calls[name]
}

func (w *witness) await(name string, calls int) {
	w.t.Helper()
	testbed.Eventually(w.t, fmt.Sprintf("%s has made call %d", name, calls), func() bool { return w.count(name) >= calls })
}
