package network

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	tunDevice = "/dev/net/tun"
	// carrierTimeout is how long a carrier may take to come up.
	carrierTimeout = 10 * time.Second
	// maxFailureLength bounds what a carrier's failure adds to the pod's status, and so to the log.
	maxFailureLength = 300
)

// Every pod in user mode has this network to itself. slirp4netns fixes the last
// byte of each address.
var (
	userSubnet  = netip.MustParsePrefix("10.213.0.0/24")
	userGateway = netip.MustParseAddr("10.213.0.2")
	userAddress = netip.MustParseAddr("10.213.0.100")
)

// A startFunc starts a carrier, whose device is then in o.Namespace.
type startFunc func(ctx context.Context, o Options, log *os.File) (*os.Process, error)

// carriers are the programs that can carry a pod's traffic, best first.
var carriers = []struct {
	program string
	start   startFunc
}{
	{"pasta", startPasta},
	{"slirp4netns", startSlirp},
}

// CheckUserMode says why pods in user mode would have only loopback, if so.
func CheckUserMode() error {
	for _, carrier := range carriers {
		if _, err := exec.LookPath(carrier.program); err == nil {
			if err := unix.Access(tunDevice, unix.R_OK|unix.W_OK); err != nil {
				return fmt.Errorf("%s cannot open %s: %w", carrier.program, tunDevice, err)
			}
			return nil
		}
	}
	return errors.New("neither pasta nor slirp4netns is installed")
}

// carry starts the first carrier that works. With none, as on a laptop that is
// offline, the pod still runs.
func (a *Attachment) carry(ctx context.Context, o Options) {
	ctx, cancel := context.WithTimeout(ctx, carrierTimeout)
	defer cancel()
	var failures []string
	for _, carrier := range carriers {
		stop, err := startBehindRouter(ctx, o, carrier.program, carrier.start)
		if err == nil {
			a.Address = userAddress
			a.disconnect = func(context.Context) error {
				stop()
				return nil
			}
			return
		}
		failures = append(failures, fmt.Sprintf("%s: %.*s", carrier.program, maxFailureLength, strings.Join(strings.Fields(err.Error()), " ")))
	}
	a.Address, a.LoopbackOnly = loopback.Addr().Next(), errors.New(strings.Join(failures, "; "))
	a.disconnect = func(context.Context) error { return nil }
	o.Log.Warn("the pod has only loopback", "error", a.LoopbackOnly)
}

func startBehindRouter(ctx context.Context, o Options, program string, start startFunc) (stop func(), err error) {
	if _, err := exec.LookPath(program); err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(o.Dir, program+".log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	r, err := newRouter(o.Dir)
	if err != nil {
		return nil, err
	}
	pod := o.Namespace
	o.Namespace = string(r)
	process, err := start(ctx, o, log)
	if err != nil {
		r.remove()
		said, _ := os.ReadFile(log.Name()) // it only adds to the error
		return nil, fmt.Errorf("%w %s", err, bytes.TrimSpace(said))
	}
	stop = sync.OnceFunc(func() {
		end(process)
		r.remove()
	})
	if err := r.serve(pod); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

// startPasta relies on the caller being a subreaper: pasta says that it is ready
// by going into the background.
func startPasta(ctx context.Context, o Options, log *os.File) (*os.Process, error) {
	pidFile := filepath.Join(o.Dir, "pasta.pid")
	pasta := exec.CommandContext(ctx, "pasta", "--quiet", "--config-net", "--ipv4-only", "--pid", pidFile,
		"--ns-ifname", podInterface, "--address", userAddress.String(),
		"--netmask", strconv.Itoa(userSubnet.Bits()), "--gateway", userGateway.String(),
		// Each of these would otherwise join the pod to the host's loopback.
		"--no-map-gw", "--tcp-ports", "none", "--udp-ports", "none", "--tcp-ns", "none", "--udp-ns", "none",
		"--runas", "0:0", "--netns-only", "--netns", o.Namespace)
	pasta.Stderr = log
	if err := pasta.Run(); err != nil {
		return nil, err
	}
	text, err := os.ReadFile(pidFile)
	if err != nil {
		return nil, err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return nil, err
	}
	return os.FindProcess(pid)
}

func startSlirp(ctx context.Context, o Options, log *os.File) (*os.Process, error) {
	ready, announce, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer ready.Close()
	slirp := exec.Command("slirp4netns", "--configure", "--mtu=65520", "--cidr="+userSubnet.String(),
		"--disable-host-loopback", "--disable-dns", "--ready-fd=3", "--netns-type=path", o.Namespace, podInterface)
	slirp.Stderr, slirp.ExtraFiles = log, []*os.File{announce}
	err = slirp.Start()
	announce.Close()
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { ready.Close() })()
	if _, err := io.ReadFull(ready, make([]byte, 1)); err != nil {
		end(slirp.Process)
		return nil, errors.New("did not come up")
	}
	return slirp.Process, nil
}

// end cannot fail in a way that matters: errors mean that the process has gone.
func end(process *os.Process) {
	_ = process.Kill()
	_, _ = process.Wait()
}
