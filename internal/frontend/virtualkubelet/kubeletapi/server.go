// Package kubeletapi serves what an API server and a metrics server ask of a kubelet.
package kubeletapi

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/gorilla/mux"
	"github.com/virtual-kubelet/virtual-kubelet/node/api"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
)

// Files are paths, each of which may be empty. They are read again as they change.
type Files struct {
	// Without Cert and Key, the server makes a certificate of its own.
	Cert, Key string
	// ClientCA verifies callers' certificates. Without it, the CA that the cluster publishes is used.
	ClientCA string
}

// Options configure a Server.
type Options struct {
	Node    string
	Address net.IP
	Files
	Cluster kubernetes.Interface
	// Pods lists the node's pods. No other pod is served.
	Pods       corelisters.PodLister
	Controller func() (*client.Client, error)
	Log        *slog.Logger
}

// A Server answers only the callers that the cluster allows.
type Server struct {
	Options
	gate  *gate
	meter *meter
	tls   *tls.Config
}

// New fails if a file, or the cluster's client CA, cannot be read.
func New(ctx context.Context, o Options) (*Server, error) {
	s := &Server{Options: o, gate: newGate(o), meter: newMeter(o)}
	if _, err := s.gate.clientCAs(ctx); err != nil {
		return nil, err
	}
	certificate, err := o.certificate()
	if err != nil {
		return nil, fmt.Errorf("the kubelet API's certificate: %w", err)
	}
	getCertificate := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		if o.Cert == "" {
			return &certificate, nil
		}
		renewed, err := o.certificate()
		return &renewed, err
	}
	s.tls = &tls.Config{MinVersion: tls.VersionTLS12, ClientAuth: tls.RequestClientCert, GetCertificate: getCertificate}
	return s, nil
}

func (o Options) certificate() (tls.Certificate, error) {
	if o.Cert != "" {
		return tls.LoadX509KeyPair(o.Cert, o.Key)
	}
	cert, key, err := certutil.GenerateSelfSignedCertKey(o.Node, []net.IP{o.Address}, nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}

// Serve returns when ctx ends.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler: s.routes(), TLSConfig: s.tls, BaseContext: func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 90 * time.Second, ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	err := server.ServeTLS(listener, "", "")
	return cmp.Or(ctx.Err(), err)
}

func (s *Server) routes() http.Handler {
	router := mux.NewRouter()
	route := func(path string, needs permission, handler http.HandlerFunc, methods ...string) {
		for _, path := range []string{path, path + "/"} {
			router.Handle(path, s.gate.guard(needs, handler)).Methods(append(methods, http.MethodGet)...)
		}
	}
	// Exec, attach and port-forward need the verb create even by GET, which is how a WebSocket begins.
	read, enter := permission{"get", "proxy"}, permission{"create", "proxy"}
	route("/containerLogs/{namespace}/{pod}/{container}", read, s.logs)
	for _, pod := range []string{"/{namespace}/{pod}", "/{namespace}/{pod}/{uid}"} {
		route("/exec"+pod+"/{container}", enter, s.inSession(serveExec), http.MethodPost)
		route("/attach"+pod+"/{container}", enter, s.inSession(serveAttach), http.MethodPost)
		route("/portForward"+pod, enter, s.inSession(servePortForward), http.MethodPost)
	}
	route("/pods", read, api.HandleRunningPods(func(context.Context) ([]*corev1.Pod, error) { return s.Pods.List(labels.Everything()) }))
	route("/healthz", read, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") })
	route("/stats/summary", permission{"get", "stats"}, api.HandlePodStatsSummary(s.meter.summary))
	route("/metrics/resource", permission{"get", "metrics"}, api.HandlePodMetricsResource(s.meter.metrics))
	router.NotFoundHandler = s.gate.guard(read, http.NotFound)
	router.MethodNotAllowedHandler = router.NotFoundHandler
	return router
}

// podOf gives the cluster's pod that a request names. Its UID keeps the request from any other pod of that name at the controller.
func (s *Server) podOf(request *http.Request) (*client.Client, *corev1.Pod, error) {
	names := mux.Vars(request)
	pod, err := s.Pods.Pods(names["namespace"]).Get(names["pod"])
	if err != nil || names["uid"] != "" && names["uid"] != string(pod.UID) {
		return nil, nil, commands.Refuse(commands.NotFound, "pod %q is not on the node %s", names["pod"], s.Node)
	}
	c, err := s.Controller()
	return c, pod, err
}
