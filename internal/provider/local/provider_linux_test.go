package local

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/provider/providertest"
)

func newSite(t *testing.T) (site, *Provider) {
	testbed.NeedNamespaces(t)
	s := site(t.TempDir())
	return s, s.open(t, s.options("test"))
}

func launchOne(t *testing.T, p *Provider, id string) string {
	t.Helper()
	machines, err := p.Launch(t.Context(), id, events.Shape{InstanceType: Name}, 1)
	testbed.Must(t, err)
	return machines[0].ID
}

func TestContract(t *testing.T) {
	testbed.NeedNamespaces(t)
	providertest.Run(t, func(t *testing.T) providertest.World {
		s := site(t.TempDir())
		return providertest.World{
			Open:  func(cluster string) provider.Provider { return s.open(t, s.options(cluster)) },
			Crash: func(id string) { testbed.Must(t, unix.Kill(s.agentPID(t, id), unix.SIGKILL)) },
			Boots: func(id string) int { return strings.Count(s.awaitJournal(t, id, "boot"), "boot") },
		}
	})
}

func TestTerminateLeavesNothing(t *testing.T) {
	testbed.NeedContainers(t)
	image := testbed.NewRegistry(t).PushProbe(t)
	for name, signal := range map[string]unix.Signal{"running": 0, "frozen": unix.SIGSTOP, "killed": unix.SIGKILL} {
		t.Run(name, func(t *testing.T) {
			s, p := newSite(t)
			s.setPod(t, corev1.Container{Name: "main", Image: image, Args: []string{"write /file", "print up", "sleep 1h"}})
			id := launchOne(t, p, uuid.NewString())
			s.awaitJournal(t, id, "up\n")
			had := s.footprint(t, id)
			if session, _ := unix.Getsid(s.agentPID(t, id)); session != s.agentPID(t, id) {
				t.Error("the agent shares the controller's session, and so its Ctrl-C")
			}
			testbed.Must(t, unix.Kill(s.agentPID(t, id), signal))
			if signal == unix.SIGKILL {
				testbed.Eventually(t, "the cell is gone", func() bool {
					fate, err := p.Probe(t.Context(), id)
					return fate.Gone && err == nil
				})
				had.wantNoProcess(t)
			}
			testbed.Must(t, s.open(t, s.options("test")).Terminate(t.Context(), id))
			had.wantNothingLeft(t)
			testbed.Eventually(t, "the agent is reaped", func() bool { return !slices.Contains(childrenOf(os.Getpid()), had.record.Agent.PID) })
		})
	}
}

func TestALaunchCutShortLeadsToOneAgent(t *testing.T) {
	s, p := newSite(t)
	launch := uuid.NewString()
	broken := s.options("test")
	broken.Command = []string{s.path("missing")}
	if _, err := s.open(t, broken).Launch(t.Context(), launch, events.Shape{}, 1); fault.ClassOf(err) != fault.NoCapacity {
		t.Fatalf("Launch without an agent = %v, want a certain no", err)
	}
	if listed, err := p.List(t.Context()); err != nil || len(listed) != 0 {
		t.Fatalf("after a certain no, List = %v, %v", listed, err)
	}
	token := uuid.MustParse(launch)
	id := fmt.Sprintf("cell-%x-0", token[12:])
	begun := p.newRecord(events.Machine{ID: id, Launch: launch, Provider: Name, Shape: events.Shape{InstanceType: Name}})
	testbed.Must(t, os.Mkdir(p.cellDir(id), 0o700))
	testbed.Must(t, begun.write(p.cellDir(id)))
	if listed, err := p.List(t.Context()); err != nil || len(listed) != 1 {
		t.Fatalf("List = %v, %v; want the cell that was begun", listed, err)
	}

	// A controller that dies before the agent is on record closes the gate unwritten.
	agent := p.command(t.Context(), p.cellDir(id))
	gate, err := p.spawn(agent)
	testbed.Must(t, err)
	gate.Close()
	if err := agent.Wait(); err == nil {
		t.Error("an agent that nobody knows of did not fail")
	}

	if again := launchOne(t, p, launch); again != id || strings.Count(s.awaitJournal(t, id, "boot"), "boot") != 1 {
		t.Errorf("the repeat gave %s, want one boot of %s", again, id)
	}
	if info, err := os.Stat(filepath.Join(p.cellDir(id), ConfigFile)); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the agent's configuration is not private: %v, %v", info, err)
	}
}

func TestAProcessThatInheritedTheAgentsIDIsSpared(t *testing.T) {
	_, p := newSite(t)
	bystander := exec.Command("sleep", "60")
	testbed.Must(t, bystander.Start())
	defer func() { _, _ = bystander.Process.Kill(), bystander.Wait() }()
	self, err := identify(bystander.Process.Pid)
	testbed.Must(t, err)

	const id = "cell-00000000-0"
	r := p.newRecord(events.Machine{ID: id})
	r.Agent = &process{PID: self.PID, Born: self.Born + "0"}
	testbed.Must(t, errors.Join(os.Mkdir(p.cellDir(id), 0o700), r.write(p.cellDir(id))))
	if fate, err := p.Probe(t.Context(), id); !fate.Gone {
		t.Errorf("Gone = false, %v", err)
	}
	testbed.Must(t, p.Terminate(t.Context(), id))
	if dead, err := self.dead(); dead || err != nil {
		t.Errorf("the bystander was killed (%v)", err)
	}
}

func TestLaunchesWithAlikeIDsDoNotShareACell(t *testing.T) {
	_, p := newSite(t)
	id := launchOne(t, p, "11111111-0000-4000-8000-0000cafef00d")
	for _, when := range []string{"running", "terminated"} {
		if _, err := p.Launch(t.Context(), "22222222-0000-4000-8000-0000cafef00d", events.Shape{}, 1); fault.ClassOf(err) != fault.NoCapacity {
			t.Errorf("with the first %s, the second launch gave %v", when, err)
		}
		testbed.Must(t, p.Terminate(t.Context(), id))
	}
}

func TestTerminateTakesNoPath(t *testing.T) {
	s, p := newSite(t)
	testbed.Must(t, p.Terminate(t.Context(), "../images"))
	if _, err := os.Stat(s.path("images")); err != nil {
		t.Error(err)
	}
}

func TestTombstonesExpire(t *testing.T) {
	dir := t.TempDir()
	l, err := openLedger(dir)
	testbed.Must(t, err)
	then := time.Now().Add(-tombstoneLife - time.Minute)
	testbed.Must(t, errors.Join(l.bury("old", ""), l.bury("new", ""), os.Chtimes(filepath.Join(l.tombstones, "old"), then, then)))
	l, err = openLedger(dir)
	testbed.Must(t, err)
	for id, want := range map[string]bool{"old": false, "new": true} {
		if _, ended := l.ended(id); ended != want {
			t.Errorf("the %s tombstone is there: %v", id, ended)
		}
	}
}

func TestChecksNameAMissingRunc(t *testing.T) {
	testbed.NeedContainers(t)
	fatal := func() []provider.Check {
		return slices.DeleteFunc(Checks(), func(c provider.Check) bool { return !c.Fatal })
	}
	if found := fatal(); len(found) > 0 {
		t.Errorf("where containers run, Checks finds %+v", found)
	}
	t.Setenv("PATH", t.TempDir())
	if found := fatal(); len(found) != 1 || found[0].Name != "runc" || found[0].Fix == "" {
		t.Errorf("without runc, Checks finds %+v", found)
	}
}

func TestAnAgentThatCannotStartClosesTheLaunchAndLeavesNothing(t *testing.T) {
	s, _ := newSite(t)
	options := s.options("cluster")
	options.Command = []string{s.path("removed-program")}
	p := s.open(t, options)
	if machines, err := p.Launch(t.Context(), uuid.NewString(), events.Shape{}, 2); len(machines) > 0 ||
		fault.ClassOf(err) != fault.NoCapacity {
		t.Errorf("Launch = %v, %v; want an error that closes the launch", machines, err)
	}
	if machines, err := p.List(t.Context()); len(machines) > 0 || err != nil {
		t.Errorf("List = %v, %v", machines, err)
	}
}
