package image

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/cellactor/cellactor/internal/loopback"
)

// stallLimit ends a download that has gone quiet. One that moves may take any time.
const stallLimit = 2 * time.Minute

func newTransport() http.RoundTripper {
	dialer := net.Dialer{Timeout: 30 * time.Second}
	return httpsOnly{&http.Transport{
		Proxy: http.ProxyFromEnvironment,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return impatientConn{conn}, nil
		},
		ForceAttemptHTTP2:   true,
		TLSHandshakeTimeout: 10 * time.Second,
		IdleConnTimeout:     stallLimit / 4,
	}}
}

// httpsOnly stops go-containerregistry from falling back to plain HTTP, as it
// would for any private address, except on loopback.
type httpsOnly struct{ next http.RoundTripper }

func (t httpsOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" && !loopback.Is(request.URL.Host) {
		return nil, fmt.Errorf("%s must serve HTTPS: plain HTTP is only for registries on loopback", request.URL.Host)
	}
	return t.next.RoundTrip(request)
}

type impatientConn struct{ net.Conn }

func (c impatientConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(stallLimit)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}
