package image

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/cellactor/cellactor/internal/system/loopback"
)

// stallLimit ends a request that has gone quiet. One that moves may take any time.
const stallLimit = 2 * time.Minute

var (
	errStalled = errors.New("the registry has gone silent")
	errRefused = errors.New("refused to connect")
)

// newTransport trusts the PEM authorities beside the system's.
func newTransport(authorities string) http.RoundTripper {
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dial,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: stallLimit / 2, PingTimeout: stallLimit / 2},
		TLSHandshakeTimeout: 10 * time.Second,
		IdleConnTimeout:     stallLimit / 4,
	}
	if authorities != "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		roots.AppendCertsFromPEM([]byte(authorities))
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return stallLimited{transport, stallLimit}
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	return dialerFor(address, http.ProxyFromEnvironment).DialContext(ctx, network, address)
}

// dialerFor gives a dialer that refuses a name which resolves to a link-local address. The guard has already judged a
// literal address, and a proxy is the administrator's choice. What a proxy resolves cannot be seen from here.
func dialerFor(address string, proxyFor func(*http.Request) (*url.URL, error)) *net.Dialer {
	dialer := &net.Dialer{Timeout: 30 * time.Second}
	host, port, _ := net.SplitHostPort(address) // The dial fails on a bad address.
	if _, err := netip.ParseAddr(host); err == nil {
		return dialer
	}
	proxy, _ := proxyFor(&http.Request{URL: &url.URL{Scheme: "https", Host: "registry.invalid"}}) // A bad proxy fails the request.
	if proxy != nil && strings.EqualFold(proxy.Hostname(), host) && (proxy.Port() == "" || proxy.Port() == port) {
		return dialer
	}
	dialer.Control = func(_, resolved string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(resolved)
		if err == nil && isLinkLocal(target.Addr().Unmap()) {
			return fmt.Errorf("%w: %s resolves to the link-local address %s", errRefused, host, target.Addr())
		}
		return err
	}
	return dialer
}

func isLinkLocal(address netip.Addr) bool {
	return address.IsLinkLocalUnicast() || address.IsMulticast()
}

// guarded limits where a registry can send its client, by a redirect or otherwise.
type guarded struct {
	next http.RoundTripper
	// home is the registry's host, without a port, or empty for a foreign layer. configured says that the configuration names it.
	home       string
	configured bool
}

func (t guarded) RoundTrip(request *http.Request) (*http.Response, error) {
	host := request.URL.Hostname()
	address, _ := netip.ParseAddr(host) // A name gives the zero address.
	address = address.Unmap().WithZone("")
	isPrivate := address.IsPrivate() || address.IsUnspecified() || loopback.Is(host) || !address.IsValid() && numeric.MatchString(host)
	switch {
	// go-containerregistry would fall back to plain HTTP for any private address.
	case request.URL.Scheme != "https" && !loopback.Is(host):
		return nil, fmt.Errorf("%w: %s must serve HTTPS: plain HTTP is only for registries on loopback", errRefused, request.URL.Host)
	case host == "": // A dialer would take that for this machine.
		return nil, fmt.Errorf("%w: the URL has no host", errRefused)
	case t.home == "" && (isPrivate || isLinkLocal(address)):
		return nil, fmt.Errorf("%w: a layer's own URL leads to %s, which is not a public address", errRefused, host)
	case strings.EqualFold(host, t.home):
	case isLinkLocal(address):
		return nil, fmt.Errorf("%w: %s redirects to the link-local address %s", errRefused, t.home, host)
	case isPrivate && !t.configured:
		return nil, fmt.Errorf("%w: %s redirects to the private address %s; to allow that, name the registry in the setting registries",
			errRefused, t.home, host)
	}
	return t.next.RoundTrip(request)
}

// numeric matches the old spellings of an IPv4 address, such as 0x7f.1, which a proxy may understand.
var numeric = regexp.MustCompile(`(?i)(^|\.)(\d+|0x[0-9a-f]*)\.?$`)

// stallLimited times each request, since one stream of HTTP/2 can stall on a busy connection.
type stallLimited struct {
	next  http.RoundTripper
	limit time.Duration
}

func (t stallLimited) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	body := &stallLimitedBody{limit: t.limit, cancel: cancel, timer: time.AfterFunc(t.limit, func() { cancel(errStalled) })}
	body.explain = func(err error) error {
		if err != nil && errors.Is(context.Cause(ctx), errStalled) {
			return fmt.Errorf("%w for %s", errStalled, t.limit)
		}
		return err
	}
	response, err := t.next.RoundTrip(request.WithContext(ctx))
	body.timer.Stop()
	if err != nil {
		defer cancel(nil)
		return nil, body.explain(err)
	}
	body.ReadCloser, response.Body = response.Body, body
	return response, nil
}

type stallLimitedBody struct {
	io.ReadCloser
	limit   time.Duration
	timer   *time.Timer
	cancel  context.CancelCauseFunc
	explain func(error) error
}

func (b *stallLimitedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.limit)
	defer b.timer.Stop()
	n, err := b.ReadCloser.Read(p)
	return n, b.explain(err)
}

func (b *stallLimitedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
