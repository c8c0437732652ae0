package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

func newPortForward(globals *Globals) *cobra.Command {
	var t target
	var addresses []string
	cmd := &cobra.Command{
		Use:   "port-forward POD [LOCAL:]REMOTE...",
		Short: "Forward local TCP ports to a running pod",
		Long: `Forward local TCP ports to a running pod's loopback, until interrupted or the pod
ends. REMOTE may be a port's name. With :REMOTE, a free local port is chosen.`,
		Example: `  cellactor port-forward web 8080:80
  cellactor port-forward pod/db :5432`,
		ValidArgsFunction: completeTarget(globals, &t),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 {
				return usageError(cmd, "name a pod, and at least one port")
			}
			c, pod, err := t.onePod(cmd, globals, args[0])
			if err != nil {
				return err
			}
			var routes []route
			defer func() {
				for _, r := range routes {
					r.listener.Close()
				}
			}()
			for _, arg := range args[1:] {
				more, err := listenFor(cmd.Context(), pod, arg, addresses)
				routes = append(routes, more...)
				if err != nil {
					return err
				}
			}
			return forward(cmd, c, pod, routes)
		},
	}
	addNamespaceFlag(cmd, &t.namespaceFlag)
	cmd.Flags().StringSliceVar(&addresses, "address", []string{"localhost"}, "the local addresses to listen on")
	return cmd
}

// A route leads from a local listener to a port of the pod.
type route struct {
	listener net.Listener
	remote   int32
}

func listenFor(ctx context.Context, pod *corev1.Pod, mapping string, addresses []string) (routes []route, err error) {
	local, remoteText, paired := strings.Cut(mapping, ":")
	if !paired {
		remoteText = local
	}
	remote, err := portOf(pod, remoteText)
	if err != nil {
		return nil, err
	}
	if !paired {
		local = fmt.Sprint(remote)
	}
	listen := func(host string) error {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, local))
		if err == nil {
			routes = append(routes, route{listener, remote})
			_, local, _ = net.SplitHostPort(listener.Addr().String())
		}
		return err
	}
	for _, address := range addresses {
		if address != "localhost" {
			err = listen(address)
		} else if err = listen("127.0.0.1"); err == nil {
			_ = listen("::1") // Not every machine has it.
		}
		if err != nil {
			return routes, fmt.Errorf("%s: %w", mapping, err)
		}
	}
	return routes, nil
}

func portOf(pod *corev1.Pod, text string) (int32, error) {
	if number, err := strconv.ParseUint(text, 10, 16); err == nil && number > 0 {
		return int32(number), nil
	}
	for _, container := range podspec.Containers(pod) {
		for _, port := range container.Ports {
			if port.Name == text && text != "" && port.Protocol == corev1.ProtocolTCP {
				return port.ContainerPort, nil
			}
		}
	}
	return 0, fmt.Errorf("%q is neither a port from 1 to 65535 nor the name of a TCP port of pod %q", text, pod.Name)
}

func forward(cmd *cobra.Command, c *client.Client, pod *corev1.Pod, routes []route) error {
	var ports []int32
	for _, r := range routes {
		if len(ports) == 0 || ports[len(ports)-1] != r.remote {
			ports = append(ports, r.remote)
		}
	}
	forwarder, err := c.Forward(cmd.Context(), client.TargetOf(pod), ports...)
	if err != nil {
		return err
	}
	defer forwarder.Close()
	for _, r := range routes {
		fmt.Fprintf(cmd.OutOrStdout(), "Forwarding from %s -> %d\n", r.listener.Addr(), r.remote)
	}
	failed := make(chan error, len(routes))
	for _, r := range routes {
		go func() { failed <- r.serve(cmd, forwarder) }()
	}
	select {
	case err := <-failed:
		return err
	case <-forwarder.Done():
		return forwarder.Err()
	}
}

// serve goes on after a connection that fails: the pod may just not listen yet.
func (r route) serve(cmd *cobra.Command, forwarder *client.Forwarder) error {
	for {
		conn, err := r.listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			err := forwarder.Pipe(cmd.Context(), r.remote, conn)
			if _, local := errors.AsType[*net.OpError](err); err != nil && !local && forwarder.Err() == nil {
				warn(cmd.ErrOrStderr(), "a connection to the port %d failed: %v", r.remote, err)
			}
		}()
	}
}
