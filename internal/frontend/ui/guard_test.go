package ui

import (
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
)

// standAlone gives a server that follows no log.
func standAlone(t testing.TB) *Server {
	s, err := Listen(Options{Listen: "127.0.0.1:0"})
	must(t, err)
	inBackground(t, s.answer)
	return s
}

var routes = []string{
	"", "main.js", "icon.svg", "api/feed", "api/selector", "api/moment", "api/lanes/1/story", "api/lanes/1/output", "api/lanes/1/contents",
	"api/lanes/1/trees/x", "api/lanes/1/trees/x/file", "api/lanes/1/trees/x/tar", "nothing",
}

func TestOnlyLoopbackIsListenedOn(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", "localhost:8080", "[::1]:8080"} {
		if _, err := listenAddress(address); err != nil {
			t.Error(err)
		}
	}
	for _, address := range []string{
		"", ":8080", "0.0.0.0:8080", "[::]:8080", "192.0.2.1:8080", "example.invalid:80", "127.0.0.1", "127.0.0.1:65536",
	} {
		if _, err := listenAddress(address); err == nil {
			t.Errorf("%q is taken", address)
		}
	}
}

func TestEveryRouteNeedsTheToken(t *testing.T) {
	s := standAlone(t)
	origin := "http://" + s.listener.Addr().String()
	for _, prefix := range []string{"/", "//", "/" + s.token[1:] + "/", "/" + s.token + "A/", "/" + standAlone(t).token + "/", "/x/../"} {
		for _, route := range routes {
			if status, _, body := send(t, http.MethodGet, origin+prefix+route, ""); status != http.StatusForbidden ||
				strings.Contains(body, s.token) {
				t.Errorf("%s%s gave %d: %s", prefix, route, status, body)
			}
		}
	}
	if status, header, _ := send(t, http.MethodGet, origin+"/"+s.token, ""); status != http.StatusFound ||
		origin+header.Get("Location") != s.URL() {
		t.Errorf("the URL without its slash gave %d and %v", status, header)
	}
}

func TestAnotherHostIsRefused(t *testing.T) {
	s := standAlone(t)
	for host, want := range map[string]int{
		"localhost:9000": http.StatusOK, "[::1]:9000": http.StatusOK, "127.0.0.1": http.StatusOK,
		"example.invalid": http.StatusMisdirectedRequest, "localhost.example.invalid:80": http.StatusMisdirectedRequest,
		"127.0.0.1.example.invalid": http.StatusMisdirectedRequest, "192.0.2.1:80": http.StatusMisdirectedRequest,
	} {
		if status, _, _ := send(t, http.MethodGet, s.URL(), host); status != want {
			t.Errorf("the host %s gave %d, want %d", host, status, want)
		}
	}
}

func TestAPageOfAnotherOriginGetsNoStream(t *testing.T) {
	s := standAlone(t)
	for origin, want := range map[string]bool{"http://" + s.listener.Addr().String(): true, "http://127.0.0.1:1": false} {
		options := &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {origin}}}
		socket, _, err := websocket.Dial(t.Context(), s.URL()+"api/feed", options) //nolint:bodyclose // Dial closes it.
		if (err == nil) != want {
			t.Errorf("the origin %s gave %v", origin, err)
		}
		if err == nil {
			socket.CloseNow()
		}
	}
}

func TestOnlyGetIsAllowed(t *testing.T) {
	s := standAlone(t)
	for _, method := range []string{
		http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions, http.MethodHead,
	} {
		for _, route := range routes {
			if status, _, _ := send(t, method, s.URL()+route, ""); status != http.StatusMethodNotAllowed {
				t.Errorf("%s %s gave %d", method, route, status)
			}
		}
	}
}

func TestEveryAnswerKeepsTheTokenIn(t *testing.T) {
	s := standAlone(t)
	for _, route := range []string{"", "main.js", "nothing", "api/lanes/x/story"} {
		_, header, _ := send(t, http.MethodGet, s.URL()+route, "")
		csp := header.Get("Content-Security-Policy")
		if header.Get("Referrer-Policy") != "no-referrer" || !strings.HasPrefix(csp, "default-src 'none'") || strings.Contains(csp, "unsafe") {
			t.Errorf("%q has the headers %v", route, header)
		}
	}
}
