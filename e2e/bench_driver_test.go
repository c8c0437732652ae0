//go:build e2e && linux

package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// A driver is cellactor as a contender. It uses only the public subjects, with the admin's key.
type driver struct {
	*site
	config  string
	conns   []*nats.Conn
	pod     func(name string) *corev1.Pod
	started chan string
	deleted chan string
}

// mostPods is more than any benchmark has on their way.
const mostPods = 1 << 17

// newDriver gives a site that nothing takes down, since fake cells need no ending.
func newDriver(b *testing.B, config string) *driver {
	d := &driver{site: newBareSite(b), pod: benchPod}
	b.Cleanup(func() { d.controller.kill() })
	d.start(config)
	return d
}

func (d *driver) start(config string) {
	d.config, d.started, d.deleted = d.write("config.yaml", config), make(chan string, mostPods), make(chan string, mostPods)
	d.up("--config", d.config)
	d.dial()
}

func (d *driver) dial() {
	d.conns = nil
	for range benchClients + 1 {
		d.conns = append(d.conns, d.connect())
	}
	watcher, running := d.conns[benchClients], map[string]bool{}
	states, err := watcher.Subscribe("cell.state.pod.>", func(msg *nats.Msg) {
		// This process shares the cores, so it reads no more than it must.
		if !bytes.Contains(msg.Data, []byte(commands.StageRunning)) && !bytes.Contains(msg.Data, []byte(commands.StageDeleted)) {
			return
		}
		var state commands.PodState
		switch err := json.Unmarshal(msg.Data, &state); {
		case err != nil:
			d.Error(err)
		case state.Stage == commands.StageDeleted:
			delete(running, state.Name)
			d.deleted <- state.Name
		case state.Phase == corev1.PodRunning && state.Stage == commands.StageRunning && !running[state.Name]:
			running[state.Name] = true
			d.started <- state.Name
		}
	})
	testbed.Must(d, errors.Join(err, states.SetPendingLimits(-1, -1), watcher.Flush()))
}

func (d *driver) running() <-chan string { return d.started }
func (d *driver) pids() []int            { return []int{d.controller.command.Process.Pid} }

func (d *driver) create(client int, name string) error {
	manifest, err := json.Marshal(d.pod(name))
	return errors.Join(err, d.ask(client, commands.CreatePod, manifest))
}

func (d *driver) get(name string) error {
	return d.ask(0, commands.GetPod, fmt.Appendf(nil, `{"name":%q}`, name))
}

func (d *driver) remove(client int, name string) error {
	return d.ask(client, commands.DeletePod, fmt.Appendf(nil, `{"name":%q,"gracePeriodSeconds":0}`, name))
}

func (d *driver) ask(client int, subject string, body []byte) error {
	reply, err := d.conns[client].Request(subject, body, testbed.Timeout)
	if err == nil && reply.Header.Get(commands.HeaderErrorCode) != "" {
		return fmt.Errorf("%s: %s", subject, reply.Data)
	}
	return err
}

// warm is a configuration whose pool has no room to refill.
func warm(provider string, cells int, images ...string) string {
	return fmt.Sprintf("{provider: %s, limits: {maxCells: %d}, warmPools: [{count: %[2]d, images: [%s]}]}",
		provider, cells, strings.Join(images, ","))
}

const cold = "{provider: fake, limits: {maxCells: 1000000}}"

func (d *driver) awaitIdleCells(count int) {
	until(d, func() error {
		rows := strings.Split(d.run("get", "nodes", "-o", `jsonpath={.items[*].status.conditions[*].reason}`).ok(), " ")
		if idle := len(slices.DeleteFunc(rows, func(reason string) bool { return reason != string(commands.StageIdle) })); idle != count {
			return fmt.Errorf("%d of %d cells are idle", idle, count)
		}
		return nil
	})
}
