package natsserver

import (
	"fmt"
	"net"
	"strconv"

	"github.com/nats-io/nats-server/v2/server"
)

// CheckListen says why the server could not listen at an address, if so.
func CheckListen(address string, encrypted bool) error {
	_, _, err := checkListen(address, encrypted)
	return err
}

func checkListen(address string, encrypted bool) (host string, port int, err error) {
	host, portText, err := net.SplitHostPort(address)
	if err == nil {
		port, err = strconv.Atoi(portText)
	}
	if err != nil || port < 0 || port > 65535 {
		return "", 0, fmt.Errorf("--listen %q is not a HOST:PORT, such as 127.0.0.1:4222", address)
	}
	switch host {
	case "localhost":
		host = "127.0.0.1"
	case "":
		host = "0.0.0.0"
	}
	switch ip := net.ParseIP(host); {
	case !encrypted && !ip.IsLoopback():
		return "", 0, fmt.Errorf("--listen %s is not on loopback, and the connection is not encrypted; use 127.0.0.1:%d", address, port)
	case ip == nil:
		return "", 0, fmt.Errorf("--listen %s has a name; give an address of this machine, or 0.0.0.0 for all", address)
	}
	if port == 0 {
		return host, server.RANDOM_PORT, nil
	}
	probe, err := net.Listen("tcp", net.JoinHostPort(host, portText))
	if err != nil {
		return "", 0, fmt.Errorf("port %d is busy or not allowed; stop what uses it, or pass --listen with another port: %w", port, err)
	}
	return host, port, probe.Close()
}
