//go:build e2e && linux

package e2e

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/provider/ec2/ec2test"
)

// addTwins gives the site a program of its own, with agents beside it that are only headers.
func (s *site) addTwins() {
	s.Helper()
	s.program = filepath.Join(s.home, "cellactor")
	testbed.Must(s, os.Link(program(), s.program))
	for architecture, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		header := elf.Header64{Machine: uint16(machine), Version: uint32(elf.EV_CURRENT)}
		copy(header.Ident[:], append([]byte(elf.ELFMAG), byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)))
		file, err := binary.Append(nil, binary.LittleEndian, header)
		testbed.Must(s, err)
		s.write("cellactor-linux-"+architecture, string(file))
	}
}

func (s *site) pushOnlyFor(architecture string) string {
	s.Helper()
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: architecture})
	testbed.Must(s, err)
	return s.registry.Push(s, architecture+":1", image)
}

func TestEC2ADryRunShowsTheTypeAndThePrice(t *testing.T) {
	inAccount(t, func(a *account) {
		a.addTwins()
		a.up()
		for architecture, want := range map[string]string{
			"amd64": "t3a.small, on-demand, 20 GiB disk, $0.0210 an hour",
			"arm64": "t4g.small, on-demand, 20 GiB disk, $0.0190 an hour",
		} {
			job := a.job("job")
			job.Spec.Containers[0].Image = a.pushOnlyFor(architecture)
			a.pipe(encode(a, job), "apply", "--dry-run", "-f", "-").ok(want)
		}
		equal(a, "commits", len(a.log()), 0)
		a.awaitEmpty(0)
	})
}

func TestEC2WhatIsNotAllowedIsRefusedAndBuysNothing(t *testing.T) {
	inAccount(t, func(a *account) {
		a.up()
		for _, refused := range []struct{ annotation, value, list string }{
			{"instance-profile", ec2test.WriterProfile, "ec2.allow.instanceProfiles"},
			{"security-groups", ec2test.WebGroup + "," + ec2test.DatabaseGroup, "ec2.allow.securityGroups"},
			{"cloud-route", "10.200.0.0/16", "ec2.allow.routes"},
		} {
			job := encode(a, annotated(a.job("job"), refused.annotation, refused.value))
			for _, prefix := range []string{"cellactor/", "pod.elotl.co/"} {
				a.pipe(strings.ReplaceAll(job, "cellactor/", prefix), "apply", "-f", "-").exits(1, refused.annotation, refused.list)
			}
		}
		testbed.Eventually(a, "each refusal is recorded", func() bool { return len(a.log()) >= 6 })
		for _, commit := range a.log() {
			equal(a, "the kind of a commit", commit.Kind, events.KindDenial)
		}
		a.awaitEmpty(0)
	})
}

func TestEC2TheNATSCommandLineUsesTLS(t *testing.T) {
	inAccount(t, func(a *account) {
		a.up()
		a.run("env").ok("NATS_URL='tls://", "NATS_CA=")
		a.typed(`nats req cell.query.pod.list '{}'`).wait().ok(`"items"`)
		a.typed("env NATS_URL=" + controllerURL + " cellactor get pods").wait().ok()

		// A client that has the key, and takes no notice of what the server requires.
		key, err := nats.NkeyOptionFromSeed(a.data.AdminKey())
		testbed.Must(a, err)
		conn, err := nats.Connect("nats://"+ec2test.RouterAddress+":4222", key, nats.SetCustomDialer(&plaintext{}))
		if err == nil {
			conn.Close()
			a.Error("a client was served in plaintext")
		} else if errors.Is(err, nats.ErrNoServers) {
			a.Errorf("the controller was not reached: %v", err)
		}
	})
}

type plaintext struct{ net.Dialer }

func (plaintext) SkipTLSHandshake() bool { return true }
