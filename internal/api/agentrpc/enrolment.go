package agentrpc

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/auth/keys"
)

// A host gives one of these as the token of its NATS login. A refused login carries no
// reason, so any key may log in to enrol, and send one JoinRequest.
const (
	EnrolLogin = "lobby"
	// HostLogin is followed by the name of a node that the key has joined as.
	HostLogin = "host:"
)

// EnrolSubject is where the holder of a key sends its JoinRequest. The key may be a wildcard.
func EnrolSubject(key string) string { return "cell.lobby." + key }

// EnrolInbox is where the holder of a key gets the Answer.
func EnrolInbox(key string) string { return "_LOBBY." + key }

// A JoinRequest asks to join or, without a SignedID, whether the key is still Node's.
type JoinRequest struct {
	SignedID keys.SignedID `json:"ticket,omitzero"`
	// Node may be empty. The controller then takes the name from the token, or from Hostname and Addresses.
	Node      string   `json:"node,omitempty"`
	Hostname  string   `json:"hostname,omitempty"`
	Addresses []string `json:"addresses,omitempty"`
	// Run, if set, is the name of the asker's connection, whose login was refused.
	Run string `json:"run,omitempty"`
}

// An Answer says which node the key may speak for, or why it may not.
type Answer struct {
	Node      string          `json:"node,omitempty"`
	Heartbeat metav1.Duration `json:"heartbeat,omitzero"`
	Error     *commands.Error `json:"error,omitempty"`
	// Deleted is set only if the log says that the key's node was deleted.
	Deleted bool `json:"deleted,omitempty"`
	// Displaced is set only if another Run has just answered as the node, with this key.
	Displaced bool `json:"displaced,omitempty"`
}

// CheckHostName requires a name that can also be the value of the host name label.
func CheckHostName(name string) error {
	if len(validation.IsDNS1123Subdomain(name))+len(validation.IsValidLabelValue(name)) > 0 {
		return fmt.Errorf(
			"%.80q cannot be a node's name, which has at most 63 lower-case letters, digits, '-' and '.', with a letter or digit at each end", name)
	}
	return nil
}

// ControllerURL reads HOST, HOST:PORT or a NATS URL, and gives tls://HOST:PORT. For a
// cluster it reads and gives several, with commas.
func ControllerURL(text string) (_ string, err error) {
	servers := strings.Split(text, ",")
	for i := range servers {
		if servers[i], err = serverURL(strings.TrimSpace(servers[i])); err != nil {
			return "", err
		}
	}
	return strings.Join(servers, ","), nil
}

func serverURL(text string) (string, error) {
	const defaultPort = "4222"
	address := strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(text, "tls://"), "nats://"), "/")
	if parsed, err := url.Parse("tls://" + address); err == nil && parsed.Host == address {
		host, port := parsed.Hostname(), cmp.Or(parsed.Port(), defaultPort)
		ip := net.ParseIP(host)
		named := ip == nil && len(validation.IsDNS1123Subdomain(strings.ToLower(host))) == 0
		if number, err := strconv.ParseUint(port, 10, 16); err == nil && number > 0 && (named || ip != nil && !ip.IsUnspecified()) {
			return "tls://" + net.JoinHostPort(host, port), nil
		}
	}
	return "", fmt.Errorf("%.80q is not the address of a controller, such as tls://10.0.0.5:4222", text)
}
