package local

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"

	"github.com/google/uuid"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/podruntime/network"
	"github.com/cellactor/cellactor/internal/api/fault"
)

var machineID = regexp.MustCompile(`^cell-[0-9a-f]{8}-[0-9]{1,9}$`)

// Launch implements provider.Provider.
func (p *Provider) Launch(ctx context.Context, id string, shape events.Shape, count int) ([]events.Machine, error) {
	token, err := uuid.Parse(id)
	if err != nil {
		return nil, fault.New(fault.Permanent, "the launch's ID %q is not a UUID", id)
	}
	if shape.InstanceType != Name && shape.InstanceType != "" {
		return nil, fault.New(fault.Permanent, "local cells have no instance type %q, only %q", shape.InstanceType, Name)
	}
	var machines []events.Machine
	for i := range count {
		// The end of a UUID is random in every version.
		machine := events.Machine{
			ID: fmt.Sprintf("cell-%x-%d", token[12:], i), Launch: id, Provider: Name, Shape: events.Shape{InstanceType: Name},
		}
		switch err := p.launch(ctx, machine); {
		case errors.Is(err, errNoAgent) && i > 0:
			return machines, nil
		case (errors.Is(err, errNoAgent) || errors.Is(err, errNameTaken)) && i == 0:
			return nil, fault.New(fault.NoCapacity, "%s: %v", machine.ID, err)
		case err != nil:
			return nil, fmt.Errorf("launch %s: %w", machine.ID, err)
		}
		machines = append(machines, machine)
	}
	return machines, nil
}

var (
	errNameTaken = errors.New("another launch has used that name")
	// errNoAgent is certain, unlike an error after the agent's process exists.
	errNoAgent = errors.New("an agent could not be started in its own namespaces")
)

func (p *Provider) launch(ctx context.Context, machine events.Machine) error {
	unlock, err := p.ledger.lock(ctx, machine.ID)
	if err != nil {
		return err
	}
	defer unlock()
	if launch, ended := p.ledger.ended(machine.ID); ended {
		if launch != "" && launch != machine.Launch {
			return errNameTaken
		}
		return nil
	}
	dir := p.cellDir(machine.ID)
	switch r, err := readRecord(dir); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case r.Machine.Launch != machine.Launch || r.Cluster != p.options.ClusterID:
		return errNameTaken
	case r.Agent != nil:
		return nil
	}

	config, err := p.options.AgentConfig(machine)
	if err != nil {
		return err
	}
	r := p.newRecord(machine)
	if err := errors.Join(os.MkdirAll(dir, 0o700), r.write(dir)); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, ConfigFile), config, 0o600); err != nil {
		return err
	}
	if err = p.startAgent(dir, r); errors.Is(err, errNoAgent) {
		if removeErr := os.RemoveAll(dir); removeErr != nil {
			return removeErr
		}
	}
	return err
}

func (p *Provider) newRecord(machine events.Machine) record {
	place := sha256.Sum256([]byte(p.options.Dir))
	r := record{
		Cluster: p.options.ClusterID, Machine: machine, Images: p.options.Images,
		Owner: fmt.Sprintf("cellactor-%x-%s", place[:4], machine.ID), Network: network.Routed,
	}
	r.Parent, r.Cgroup = p.parent, p.parent.Group.Child(r.Owner)
	if p.user != nil {
		r.Network = network.UserMode
	}
	return r
}

// startAgent lets the agent go on only once it is on record. If the controller
// dies before that, the agent sees its gate close, and exits.
func (p *Provider) startAgent(dir string, r record) error {
	log, err := os.OpenFile(filepath.Join(dir, logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	agent := p.command(context.Background(), dir)
	agent.Stdout, agent.Stderr = log, log
	gate, err := p.spawn(agent)
	if err != nil {
		return err
	}
	defer gate.Close()
	// The agent keeps its ID until it is reaped.
	r.Agent, err = identify(agent.Process.Pid)
	go p.reap(agent, r.Machine.ID)
	if err != nil {
		return err
	}
	if err := r.write(dir); err != nil {
		return err
	}
	_, err = gate.WriteString(roleAgent)
	return err
}

func (p *Provider) reap(agent *exec.Cmd, id string) {
	err := agent.Wait()
	if _, ended := p.ledger.ended(id); !ended {
		p.exits.Store(id, "its agent ended with "+agent.ProcessState.String())
		p.options.Log.Warn("a cell's agent ended", "node", id, "error", err, "said", logTail(p.cellDir(id)))
	}
}

// sweep removes the files that only the cell's user namespace has power over.
func (p *Provider) sweep(ctx context.Context, dir, role string) error {
	var said bytes.Buffer
	sweeper := p.command(ctx, dir)
	sweeper.Stderr = &said
	gate, err := p.spawn(sweeper)
	if err != nil {
		return err
	}
	_, err = gate.WriteString(role)
	if err := errors.Join(err, gate.Close(), sweeper.Wait()); err != nil {
		return fmt.Errorf("remove files in %s: %w: %s", dir, err, bytes.TrimSpace(said.Bytes()))
	}
	return nil
}

func (p *Provider) command(ctx context.Context, dir string) *exec.Cmd {
	args := slices.Concat(p.options.Command[1:], []string{"--cell-dir", dir})
	command := exec.CommandContext(ctx, p.options.Command[0], args...)
	command.Dir = "/" // A cell outlives the controller, and must not pin its directory.
	return command
}

// spawn starts a command in new namespaces, where Enter waits for its role to be
// written to the gate.
func (p *Provider) spawn(command *exec.Cmd) (gate *os.File, err error) {
	waiting, gate, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer waiting.Close()
	command.Stdin = waiting
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS}
	if p.user == nil {
		err = command.Start()
	} else {
		err = p.user.start(command)
	}
	if err != nil {
		gate.Close()
		return nil, fmt.Errorf("%w: %w", errNoAgent, err)
	}
	return gate, nil
}
