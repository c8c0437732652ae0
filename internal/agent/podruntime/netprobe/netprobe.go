// Package netprobe makes the network calls of probes and hooks, by a kubelet's rules.
package netprobe

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Servers tell probes from other requests by these.
const (
	probeAgent = "kube-probe/1.34"
	hookAgent  = "kube-lifecycle/1.34"
)

const (
	maxBodyBytes   = 10 << 10
	maxHeaderBytes = 1 << 20
	maxRedirects   = 10
)

// A Target is a pod's network.
type Target struct {
	// Address stands for a host that is left out.
	Address string
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
}

func (t Target) hostPort(host string, port int) string {
	return net.JoinHostPort(cmp.Or(host, t.Address), strconv.Itoa(port))
}

// TCP passes if a connection opens.
func (t Target) TCP(ctx context.Context, host string, port int) error {
	conn, err := t.Dial(ctx, "tcp", t.hostPort(host, port))
	if err == nil {
		conn.Close()
	}
	return err
}

// HTTP passes on a status from 200 to 399.
func (t Target) HTTP(ctx context.Context, action corev1.HTTPGetAction, port int) error {
	status, err := t.get(ctx, action, port, probeAgent)
	if err == nil && (status < http.StatusOK || status >= http.StatusBadRequest) {
		return fmt.Errorf("HTTP status %d", status)
	}
	return err
}

// Hook passes on any answer, and tries HTTP on a server that does not speak HTTPS.
func (t Target) Hook(ctx context.Context, action corev1.HTTPGetAction, port int) error {
	_, err := t.get(ctx, action, port, hookAgent)
	if errors.Is(err, http.ErrSchemeMismatch) {
		action.Scheme = corev1.URISchemeHTTP
		action.HTTPHeaders = slices.DeleteFunc(slices.Clone(action.HTTPHeaders), func(header corev1.HTTPHeader) bool {
			return strings.EqualFold(header.Name, "Authorization")
		})
		_, err = t.get(ctx, action, port, hookAgent)
	}
	return err
}

func (t Target) get(ctx context.Context, action corev1.HTTPGetAction, port int, agent string) (status int, err error) {
	address, err := url.Parse(action.Path)
	if err != nil {
		address = &url.URL{Path: action.Path}
	}
	address.Scheme, address.Host = strings.ToLower(string(cmp.Or(action.Scheme, corev1.URISchemeHTTP))), t.hostPort(action.Host, port)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return 0, err
	}
	request.Header = headers(action.HTTPHeaders, agent)
	request.Host = request.Header.Get("Host")

	transport := t.transport()
	defer transport.CloseIdleConnections()
	response, err := (&http.Client{Transport: transport, CheckRedirect: stayOnHost}).Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, io.LimitReader(response.Body, maxBodyBytes))
	return response.StatusCode, err
}

func (t Target) transport() *http.Transport {
	return &http.Transport{
		DialContext: t.Dial, DisableKeepAlives: true, DisableCompression: true, ForceAttemptHTTP2: true, MaxResponseHeaderBytes: maxHeaderBytes,
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, // A probe has no authority to check against.
	}
}

// headers lets an empty value take a default away.
func headers(own []corev1.HTTPHeader, agent string) http.Header {
	all := http.Header{}
	for _, header := range own {
		all.Add(header.Name, header.Value)
	}
	for name, value := range map[string]string{"User-Agent": agent, "Accept": "*/*"} {
		if all[name] == nil {
			all.Set(name, value)
		}
	}
	if all.Get("Accept") == "" {
		all.Del("Accept")
	}
	return all
}

// stayOnHost takes a redirect to another host as the answer.
func stayOnHost(next *http.Request, before []*http.Request) error {
	switch {
	case next.URL.Hostname() != before[0].URL.Hostname():
		return http.ErrUseLastResponse
	case len(before) >= maxRedirects:
		return fmt.Errorf("stopped after %d redirects", maxRedirects)
	}
	return nil
}
