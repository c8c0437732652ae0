package sim

import (
	"context"
	"errors"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/reactor"
)

// A machine runs the product's agent over made-up containers.
type machine struct {
	*world
	events.Machine
	heartbeat time.Duration
	agent     *process
	ledger    agent.Ledger
	// container is nil while the runtime has no pod.
	container *container
	unwell    bool
	pulled    []string

	fittings []provider.Fitting

	stopped, terminated bool
	// doomed says that the cloud is taking it back, and reclaimed that it has.
	doomed, reclaimed bool
}

func (m *machine) address() reactor.Address { return protocol.Agent(m.ID) }

// join repeats the login until it succeeds, as the agent's connection does.
func (m *machine) join() {
	if m.stopped || m.agent != nil {
		return
	}
	m.after(time.Second, m.join)
	if !m.weather.cellsCutOff {
		m.toControllers(reactor.Request{
			Message: protocol.Join{Machine: m.Machine, Key: "key-of-" + m.ID},
			Origin:  reactor.Origin{By: m.address().String()},
			Reply: func(_ reactor.Result, err error) {
				if err == nil && m.agent == nil {
					m.startAgent()
				}
			},
		})
	}
}

func (m *machine) startAgent() {
	if m.stopped {
		return
	}
	p := &process{world: m.world, name: m.ID, send: m.send}
	p.newReactor = func(_ reactor.Address, env reactor.Env) reactor.Reactor {
		return agent.New(env, agent.Config{Node: m.ID, Heartbeat: m.heartbeat, Runtime: m, Disk: disk{m, p}})
	}
	m.agent = p
	p.actorAt(m.address())
	if m.container != nil {
		m.container.announce()
	}
}

// restartAgent keeps the disk and, unless the machine reboots, the containers.
func (m *machine) restartAgent(reboot bool) {
	if m.agent == nil || m.agent.dead {
		return
	}
	m.agent.dead = true
	if reboot {
		m.note("fault", "%s reboots", m.ID)
		m.dropContainer()
	} else {
		m.note("fault", "the agent of %s restarts", m.ID)
	}
	m.after(m.pause(5*time.Second), m.startAgent)
}

func (m *machine) stop() {
	m.stopped = true
	m.dropContainer()
	if m.agent != nil {
		m.agent.dead = true
	}
}

func (m *machine) terminate() {
	m.stop()
	m.terminated = true
}

func (m *machine) send(request reactor.Request) {
	if request.Message.To() != agent.RuntimeAddress {
		if m.weather.cellsCutOff {
			return
		}
		m.toControllers(request)
		return
	}
	p := m.agent
	m.after(latency, func() {
		p.run(func() {
			if m.maybeCrash(); p.dead {
				return
			}
			err := agent.ServeRuntime(context.Background(), m, request.Message)
			m.maybeCrash()
			request.Reply(nil, err)
		})
	})
}

func (m *machine) maybeCrash() {
	if m.strikes(agentCrashAtWork) {
		m.restartAgent(pick(m.world, true, false))
	}
}

// A disk is the machine's, as one process of the agent sees it.
type disk struct {
	*machine
	process *process
}

func (d disk) Load() (agent.Ledger, error) { return d.ledger, nil }

func (d disk) Save(ledger agent.Ledger) error {
	// Only writes for a pod fail, since an agent that starts broken stays so.
	if len(ledger.Slots) > 0 && ledger.Incarnation == d.ledger.Incarnation && d.strikes(ledgerWriteFails) {
		return errors.New("the disk has an error")
	}
	if !d.process.dead {
		d.ledger = ledger
	}
	return nil
}
