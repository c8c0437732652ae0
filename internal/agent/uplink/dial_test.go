package uplink

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func selfSigned(t *testing.T) (*tls.Config, []byte) {
	public, key, err := ed25519.GenerateKey(nil)
	testbed.Must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	testbed.Must(t, err)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
	}, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func TestTheTokenGoesOnlyToTheVerifiedController(t *testing.T) {
	controller, ca := selfSigned(t)
	stranger, _ := selfSigned(t)
	for name, test := range map[string]struct {
		server  *tls.Config
		offer   string
		trusted bool
	}{
		"the controller":  {controller, `"tls_required": true`, true},
		"TLS is optional": {controller, `"tls_available": true`, true},
		"a stranger":      {stranger, `"tls_required": true`, false},
		"only plaintext":  {nil, `"tls_required": false`, false},
	} {
		t.Run(name, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			testbed.Must(t, err)
			defer listener.Close()
			heard := make(chan string, 1)
			go func() {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				defer conn.Close()
				fmt.Fprintf(conn, `INFO {"nonce": "n", "connect_urls": ["127.0.0.1:1"], %s}`+"\r\n", test.offer)
				var from io.Reader = conn
				if test.server != nil {
					from = tls.Server(conn, test.server)
				}
				line, _ := bufio.NewReader(from).ReadString('\n')
				heard <- line
			}()
			remote := Remote{URL: "tls://" + listener.Addr().String(), CA: ca, Node: "i-1", Token: "the-token"}
			conn, err := Dial(filepath.Join(t.TempDir(), "key"), remote, slog.New(slog.DiscardHandler))
			testbed.Must(t, err)
			defer conn.Close()
			if line := <-heard; strings.Contains(line, remote.Token) != test.trusted {
				t.Errorf("the server heard %q", line)
			}
			listener.Close()
			if servers := conn.Servers(); len(servers) != 1 {
				t.Errorf("it would try %v", servers)
			}
		})
	}
}
