package netprobe_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/agent/podruntime/netprobe"
)

var loopback = netprobe.Target{Address: "127.0.0.1", Dial: new(net.Dialer).DialContext}

func portOf(t *testing.T, server *httptest.Server) int {
	t.Cleanup(server.Close)
	return server.Listener.Addr().(*net.TCPAddr).Port
}

func site(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/ok":
	case "/headers":
		if fmt.Sprint(r.Host, r.Header["Accept"], r.Header["X-A"], r.UserAgent(), r.URL.RawQuery) != "app[] [1 2]kube-probe/1.34q=1" {
			w.WriteHeader(http.StatusBadRequest)
		}
	case "/here":
		http.Redirect(w, r, "/missing", http.StatusFound)
	case "/away":
		http.Redirect(w, r, "http://"+strings.Replace(r.Host, "127.0.0.1", "localhost", 1)+"/missing", http.StatusFound)
	case "/loop":
		http.Redirect(w, r, "/loop", http.StatusFound)
	default:
		http.NotFound(w, r)
	}
}

func TestHTTP(t *testing.T) {
	plain, secure := portOf(t, httptest.NewServer(http.HandlerFunc(site))), portOf(t, httptest.NewTLSServer(http.HandlerFunc(site)))
	headers := []corev1.HTTPHeader{{Name: "host", Value: "app"}, {Name: "Accept"}, {Name: "X-A", Value: "1"}, {Name: "x-a", Value: "2"}}
	for _, c := range []struct {
		action      corev1.HTTPGetAction
		port        int
		probe, hook bool
	}{
		{corev1.HTTPGetAction{Path: "ok"}, plain, true, true},
		{corev1.HTTPGetAction{Path: "/missing"}, plain, false, true},
		{corev1.HTTPGetAction{Path: "/headers?q=1", HTTPHeaders: headers}, plain, true, true},
		{corev1.HTTPGetAction{Path: "/here"}, plain, false, true},
		{corev1.HTTPGetAction{Path: "/away"}, plain, true, true},
		{corev1.HTTPGetAction{Path: "/loop"}, plain, false, false},
		{corev1.HTTPGetAction{Path: "/ok", Scheme: "HTTPS"}, secure, true, true},
		{corev1.HTTPGetAction{Path: "/ok", Scheme: "HTTPS"}, plain, false, true},
	} {
		probeErr, hookErr := loopback.HTTP(t.Context(), c.action, c.port), loopback.Hook(t.Context(), c.action, c.port)
		if (probeErr == nil) != c.probe || (hookErr == nil) != c.hook {
			t.Errorf("%s %s: as a probe %v, as a hook %v", c.action.Scheme, c.action.Path, probeErr, hookErr)
		}
	}
}

// The server is a fake that answers with the bytes of the gRPC health protocol.
func TestGRPC(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		answer, known := map[string]string{"\x00\x00\x00\x00\x02\x0a\x00": "\x01", "\x00\x00\x00\x00\x04\x0a\x02db": "\x02"}[string(request)]
		if !known || r.ProtoMajor != 2 || r.URL.Path != "/grpc.health.v1.Health/Check" {
			w.Header().Set("Grpc-Status", "5")
			return
		}
		w.Header().Set("Trailer", "Grpc-Status")
		fmt.Fprint(w, "\x00\x00\x00\x00\x02\x08"+answer)
		w.Header().Set("Grpc-Status", "0")
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	port := portOf(t, server)
	for service, want := range map[string]string{"": "<nil>", "db": "not SERVING", "other": `status "5"`} {
		if err := loopback.GRPC(t.Context(), port, service); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("service %q: %v, want %s", service, err, want)
		}
	}
}
