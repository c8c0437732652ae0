package kubeletapi

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// A hangUpWatcher notices when the caller leaves an upgraded connection. Neither the HTTP server nor the streaming
// library tells of that, so a silent command or attach would keep one of its cell's sessions for good.
type hangUpWatcher struct {
	http.ResponseWriter
	hangUp func()
}

// Hijack implements http.Hijacker.
func (w hangUpWatcher) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	watched := &watchedConn{Conn: conn, input: buffered.Reader, hangUp: w.hangUp}
	return watched, bufio.NewReadWriter(bufio.NewReader(watched), buffered.Writer), nil
}

type watchedConn struct {
	net.Conn
	// input starts with what the HTTP server has read ahead.
	input   io.Reader
	hangUp  func()
	closing sync.Once
}

func (c *watchedConn) Read(buffer []byte) (int, error) {
	n, err := c.input.Read(buffer)
	if err != nil {
		c.hangUp()
	}
	return n, err
}

// Close waits in the background for the caller to close too. A closed socket answers the caller's next ping with a
// reset, which drops the output that is still on its way, and the API server takes that for a clean end.
func (c *watchedConn) Close() error {
	c.hangUp()
	c.closing.Do(func() {
		go func() {
			defer c.Conn.Close()
			// If any of this fails, the connection is over anyway.
			if half, can := c.Conn.(interface{ CloseWrite() error }); can {
				_ = half.CloseWrite()
			}
			_ = c.SetDeadline(time.Now().Add(idleLimit))
			_, _ = io.Copy(io.Discard, c.Conn)
		}()
	})
	return nil
}
