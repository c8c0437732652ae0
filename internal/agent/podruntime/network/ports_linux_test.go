package network

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/hostnet"
)

func dialHost(t *testing.T, network, address string) net.Conn {
	t.Helper()
	conn, err := net.Dial(network, address)
	testbed.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	testbed.Must(t, conn.SetDeadline(time.Now().Add(testbed.Timeout)))
	return conn
}

func TestAStreamPortPassesOnTheEndOfEachDirection(t *testing.T) {
	p := attach(t, "a")
	var server net.Listener
	testbed.Must(t, p.Do(func() (err error) { server, err = net.Listen("tcp", ":80"); return err }))
	defer server.Close()
	go func() {
		if conn, err := server.Accept(); err == nil {
			n, _ := io.Copy(io.Discard, conn)
			fmt.Fprint(conn, n)
			conn.Close()
		}
	}()
	testbed.Must(t, p.Publish(Port{Host: netip.MustParseAddrPort("127.0.0.2:8080"), Pod: 80}))
	conn := dialHost(t, "tcp", "127.0.0.2:8080").(*net.TCPConn)
	_, err := conn.Write(make([]byte, 5_000_000))
	testbed.Must(t, err)
	testbed.Must(t, conn.CloseWrite())
	if answer, err := io.ReadAll(conn); string(answer) != "5000000" {
		t.Errorf("got %q, %v", answer, err)
	}
	if _, err := net.Dial("tcp", "127.0.0.1:8080"); err == nil {
		t.Error("the port is open at another address than its hostIP")
	}
	testbed.Must(t, p.Detach(t.Context()))
	if _, err := net.Dial("tcp", "127.0.0.2:8080"); err == nil {
		t.Error("the port has outlived its pod")
	}
}

func TestADatagramPortAnswersFromTheAddressThatWasAsked(t *testing.T) {
	p := attach(t, "a")
	var server net.PacketConn
	testbed.Must(t, p.Do(func() (err error) { server, err = net.ListenPacket("udp", ":53"); return err }))
	defer server.Close()
	go func() {
		buffer := make([]byte, 100)
		for n, sender, err := server.ReadFrom(buffer); err == nil; n, sender, err = server.ReadFrom(buffer) {
			_, _ = server.WriteTo(bytes.ToUpper(buffer[:n]), sender)
		}
	}()
	testbed.Must(t, p.Publish(Port{UDP: true, Host: netip.MustParseAddrPort("0.0.0.0:5353"), Pod: 53}))
	for _, address := range []string{"127.0.0.1", "127.0.0.9", gateway.String()} {
		conn, answer := dialHost(t, "udp", address+":5353"), make([]byte, 100)
		for range 2 {
			fmt.Fprint(conn, "at "+address)
			if n, err := conn.Read(answer); string(answer[:n]) != "AT "+address {
				t.Errorf("%s answers %q, %v", address, answer[:n], err)
			}
		}
	}
}

func TestTheHostsAddressIsNoneOfAPods(t *testing.T) {
	attach(t, "a")
	if got := hostnet.Address(); !got.IsLoopback() {
		t.Errorf("without a network: %s", got)
	}
	testbed.NewOutside(t)
	if got := hostnet.Address(); got.String() != testbed.HostAddress {
		t.Errorf("with one: %s", got)
	}
}
