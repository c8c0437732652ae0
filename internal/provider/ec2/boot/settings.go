package boot

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/internal/system/durable"
)

// The files that the user data leaves in the cell's directory.
const (
	settingsFile = "ec2.json"
	caFile       = "ca.pem"
)

// Settings are the part of a Config that the agent needs.
type Settings struct {
	ControllerURL string          `json:"controllerURL"`
	CA            []byte          `json:"-"`
	Heartbeat     metav1.Duration `json:"heartbeat"`
	JoinWithin    metav1.Duration `json:"joinWithin"`
	AloneFor      metav1.Duration `json:"aloneFor"`
}

// ReadSettings reads what the user data wrote.
func ReadSettings(cellDir string) (Settings, error) {
	var s Settings
	err := durable.ReadJSON(filepath.Join(cellDir, settingsFile), &s)
	if err == nil {
		s.CA, err = os.ReadFile(filepath.Join(cellDir, caFile))
	}
	if err == nil {
		err = s.check()
	}
	if err != nil {
		return Settings{}, fmt.Errorf("read the settings that the user data wrote: %w", err)
	}
	return s, nil
}

func (s Settings) check() error {
	for server := range strings.SplitSeq(s.ControllerURL, ",") {
		address, err := url.Parse(server)
		if err != nil || address.Hostname() == "" || address.Port() == "" || server != "tls://"+address.Host {
			return errors.New("the controller's URL must be tls://host:port")
		}
	}
	if min(s.Heartbeat.Duration, s.JoinWithin.Duration, s.AloneFor.Duration) <= 0 {
		return errors.New("a cell's heartbeat, its time to join and its time alone must all be above zero")
	}
	return nil
}
