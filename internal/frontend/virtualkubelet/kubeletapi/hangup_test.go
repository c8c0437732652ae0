package kubeletapi

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestAPingAfterTheEndCostsASlowReaderNothing(t *testing.T) {
	written, hungUp := make(chan int, 1), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := hangUpWatcher{w, sync.OnceFunc(func() { close(hungUp) })}.Hijack()
		if err != nil {
			t.Error(err)
			close(written)
			return
		}
		// Nobody reads yet, so this fills the buffers of both ends.
		_ = conn.SetWriteDeadline(time.Now().Add(200 * time.Millisecond))
		n, _ := conn.Write(make([]byte, 32<<20))
		conn.Close()
		written <- n
	}))
	defer server.Close()
	caller, err := net.Dial("tcp", server.Listener.Addr().String())
	testbed.Must(t, err)
	defer caller.Close()
	_, err = fmt.Fprint(caller, "GET / HTTP/1.1\r\nHost: node\r\n\r\n")
	testbed.Must(t, err)
	want := <-written
	_, err = fmt.Fprint(caller, "ping")
	testbed.Must(t, err)
	if got, err := io.ReadAll(caller); len(got) != want || err != nil {
		t.Errorf("got %d of %d bytes, and %v", len(got), want, err)
	}
	<-hungUp
}
