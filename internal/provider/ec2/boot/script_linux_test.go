package boot

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

// A machine is a directory that stands in for what the script writes to.
type machine struct {
	t    *testing.T
	root string
}

// newMachine's PATH has only harmless programs, and shims that note their calls.
func newMachine(t *testing.T) machine {
	if os.Geteuid() != 0 {
		t.Skip("a mount namespace needs root")
	}
	m := machine{t, t.TempDir()}
	for _, dir := range []string{"bin", "etc", "usr/local", "var/lib", "sys/class/net/ens5"} {
		m.check(os.MkdirAll(m.path(dir), 0o755))
	}
	for _, name := range []string{"cat", "chmod", "curl", "mkdir", "mv", "sha256sum"} {
		program, err := exec.LookPath(name)
		if err != nil {
			t.Skip(err)
		}
		m.check(os.Symlink(program, m.path("bin/"+name)))
	}
	for _, name := range []string{"dnf", "networkctl", "poweroff", "shutdown", "sleep", "systemctl"} {
		m.shim(name, "0")
	}
	return m
}

func (m machine) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m machine) path(name string) string { return filepath.Join(m.root, name) }

func (m machine) read(name string) string {
	text, _ := os.ReadFile(m.path(name))
	return string(text)
}

func (m machine) shim(name, exitCode string) {
	text := "#!/bin/sh\necho " + name + ` "$@" >>` + quote(m.path("calls")) + "\nexit " + exitCode + "\n"
	m.check(os.WriteFile(m.path("bin/"+name), []byte(text), 0o755))
}

// boot gives the calls to the shims, a line each.
func (m machine) boot(c Config) string {
	script, err := UserData(c)
	m.check(err)
	m.check(os.WriteFile(m.path("user-data"), script, 0o600))
	cmd := exec.CommandContext(m.t.Context(), "/bin/bash", "-ec", `
		for dir in usr/local var/lib sys/class/net etc; do mount --no-mtab --bind $dir /$dir; done
		PATH=$PWD/bin exec /bin/bash user-data`)
	cmd.Dir, cmd.Env = m.root, []string{"PATH=/usr/bin:/bin", "AWS_EC2_METADATA_SERVICE_ENDPOINT=http://127.0.0.1:1"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	said, err := cmd.CombinedOutput()
	m.t.Logf("%v: %s", err, said)
	return m.read("calls")
}

func TestTheScriptMakesACell(t *testing.T) {
	const hostile = `'"$(poweroff)` + "`poweroff`" + `;poweroff;\{a,b}[1-2]'`
	var requests atomic.Int32
	c := serveAgent(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) < 3 || r.URL.RawQuery != hostile {
			http.Error(w, "not yet", http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		fmt.Fprint(packed, agentText)
		packed.Close()
	})
	c.AgentURL += "?" + hostile
	c.ControllerURL = `tls://'$(poweroff)';poweroff&":1`
	m := newMachine(t)
	calls := m.boot(c)
	if !strings.HasPrefix(calls, "shutdown -P +10\n") || !strings.Contains(calls, " runc\n") || strings.Contains(calls, "poweroff") ||
		!strings.HasSuffix(calls, "systemctl daemon-reload\nsystemctl enable --now cellactor.service\n") {
		t.Errorf("the calls were:\n%s", calls)
	}
	if info, err := os.Stat(m.path("usr/local/bin/cellactor")); err != nil || info.Mode() != 0o755 ||
		m.read("usr/local/bin/cellactor") != agentText {
		t.Errorf("the agent is %v, %v", info, err)
	}
	s, err := ReadSettings(m.path("var/lib/cellactor"))
	if err != nil || s.ControllerURL != c.ControllerURL || !bytes.Equal(s.CA, c.CA) || s.AloneFor.Duration != c.AloneFor {
		t.Errorf("the settings are %+v, %v", s, err)
	}
	if _, err := os.Stat(m.path("etc/systemd/network/70-ens5.network.d/ec2net_alias.conf")); err != nil {
		t.Errorf("the host keeps its secondary address: %v", err)
	}
	if unit := m.read("etc/systemd/system/cellactor.service"); !strings.Contains(unit, "|| shutdown -P +10'\n") {
		t.Errorf("a reboot arms no shutdown:\n%s", unit)
	}
}

func TestAnImageWithRuncNeedsNoPackage(t *testing.T) {
	m := newMachine(t)
	m.shim("runc", "0")
	calls := m.boot(serveAgent(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, agentText) }))
	if strings.Contains(calls, "dnf") || !strings.HasSuffix(calls, "cellactor.service\n") {
		t.Errorf("the calls were:\n%s", calls)
	}
}

func TestAFailedBootPowersOff(t *testing.T) {
	for name, spoil := range map[string]func(machine, *Config){
		"another digest":   func(_ machine, c *Config) { c.AgentSHA256 = strings.Repeat("0", 64) },
		"untrusted server": func(_ machine, c *Config) { c.AgentFromController = false },
		"no runc":          func(m machine, _ *Config) { m.shim("dnf", "1") },
	} {
		t.Run(name, func(t *testing.T) {
			m, c := newMachine(t), serveAgent(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, agentText) })
			spoil(m, &c)
			if calls := m.boot(c); !strings.Contains(calls, "shutdown -h now\n") || strings.Contains(calls, "systemctl") {
				t.Errorf("the calls were:\n%s", calls)
			}
			files, _ := filepath.Glob(m.path("usr/local/bin/*"))
			for _, file := range files {
				if info, _ := os.Stat(file); name != "no runc" && info.Mode()&0o111 != 0 {
					t.Errorf("%s can be run", file)
				}
			}
		})
	}
}
