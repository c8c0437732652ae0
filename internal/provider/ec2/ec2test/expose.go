package ec2test

import (
	"io"
	"net"
	"testing"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// RouterAddress is where booted instances reach the test. It is in the VPC and
// in no subnet, and exists once Boot has been called.
const RouterAddress = "10.90.255.10"

// AddInstanceEnv gives "NAME=value" to every process of the instances that boot from now on.
func (c *Cloud) AddInstanceEnv(variables ...string) {
	defer c.lock()()
	c.instanceEnv = append(c.instanceEnv, variables...)
}

// Expose gives a host and port at which booted instances and their pods reach a
// server on the test's loopback. Call it after Boot.
func (c *Cloud) Expose(t testing.TB, hostPort string) string {
	t.Helper()
	listener := c.listen(t)
	go relayAll(listener, hostPort)
	return listener.Addr().String()
}

func (c *Cloud) listen(t testing.TB) net.Listener {
	t.Helper()
	defer c.lock()()
	listener, err := net.Listen("tcp4", c.serverAddress+":0")
	testbed.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

func relayAll(listener net.Listener, hostPort string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go relay(client, hostPort)
	}
}

// relay ends when the server has no more to say.
func relay(client net.Conn, hostPort string) {
	defer client.Close()
	server, err := net.Dial("tcp4", hostPort)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(client, server)
}
