package controller_test

import (
	"encoding/json"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/api/session"
	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// fuzzing gives one rig for all of a fuzz test's inputs. The controller survives a panic, and logs an error for it.
func fuzzing(f *testing.F) (r *rig, wantNoError func(*testing.T)) {
	var said errorLog
	r = &rig{TB: f, options: setup{Options: controllertest.Options(f)}}
	r.options.Log = slog.New(slog.NewTextHandler(&said, &slog.HandlerOptions{Level: slog.LevelError}))
	r.up()
	return r, func(t *testing.T) {
		if line := said.last.Swap(nil); line != nil {
			t.Error(*line)
		}
	}
}

type errorLog struct{ last atomic.Pointer[string] }

func (l *errorLog) Write(line []byte) (int, error) {
	l.last.Store(new(string(line)))
	return len(line), nil
}

const daemonSet = `{"apiVersion":"apps/v1","kind":"DaemonSet","metadata":{"name":"log"},"spec":{"selector":{"matchLabels":{"a":"b"}},
"updateStrategy":{"rollingUpdate":{"maxUnavailable":"50%"}},
"template":{"metadata":{"labels":{"a":"b"}},"spec":{"containers":[{"name":"c","image":"app"}]}}}}`

// An input is a subject, a line end and a body.
func FuzzCommandsAndQueries(f *testing.F) {
	samples := []string{
		commands.ApplyDaemonSet + "\n" + daemonSet,
		commands.ApplySecret + "\n" +
			`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s"},"type":"kubernetes.io/dockercfg","data":{".dockercfg":"e30="}}`,
		commands.DeletePod + "\n" + `{"name":"web","uid":"u","gracePeriodSeconds":5}`,
		commands.ListPods + "\n" + `{"labelSelector":"a in (b)","limit":1,"continue":"a/b"}`,
		commands.RegisterNode + "\n" +
			`{"name":"box","address":"192.0.2.1","labels":{"a":"b"},"taints":[{"key":"k","effect":"NoSchedule"}],"capacity":{"cpu":"1"}}`,
		commands.LabelNode + "\n" + `{"name":"box","labels":{"a":"b"},"overwrite":true}`,
		commands.CreateToken + "\n" + `{"ttl":"1h","node":"box","url":"tls://a:1,b"}`,
		session.Subject("default", "web", session.VerbOpen) + "\n" + `{"kind":"exec","command":["sh"],"ports":[1]}`,
		"$JS.API.CONSUMER.CREATE.CELL_LOG.c\n" +
			`{"stream_name":"CELL_LOG","config":{"filter_subjects":["cell.log.>"],"inactive_threshold":1000000000}}`,
	}
	testbed.Seed(f, 20, samples...)
	for _, request := range requests() {
		testbed.Seed(f, 1, request.subject+"\n"+request.body)
	}
	r, wantNoError := fuzzing(f)
	f.Fuzz(func(t *testing.T, input []byte) {
		subject, body, _ := strings.Cut(string(input), "\n")
		if !slices.ContainsFunc(requests(), func(r request) bool { return r.subject == subject }) &&
			!slices.ContainsFunc(samples, func(s string) bool { return strings.HasPrefix(s, subject+"\n") }) {
			t.Skip("nobody may be listening there")
		}
		dry := nats.Header{commands.HeaderDryRun: {strconv.FormatBool(strings.HasPrefix(subject, "cell.cmd."))}}
		answer, err := r.conn.RequestMsg(&nats.Msg{Subject: subject, Header: dry, Data: []byte(body)}, testbed.Timeout)
		testbed.Must(t, err)
		if answer.Header.Get(commands.HeaderErrorCode) == string(commands.Internal) || !json.Valid(answer.Data) {
			t.Errorf("the answer is %s", answer.Data)
		}
		wantNoError(t)
	})
}

// An input is a verb, a line end and a body. A host sends it, whose pod holds the claim in the samples.
func FuzzAgentMessages(f *testing.F) {
	const uid = "5f0c7c1e-1111-4222-8333-444455556666"
	const claim = `{"namespace":"default","pod":"web","uid":"` + uid + `","attempt":1,"node":"box","slot":"workload","epoch":0}`
	testbed.Seed(f, 40,
		"output\n"+`{"claim":`+claim+`,"chunk":{"container":"main","run":{"attempt":1},"offset":0,"data":"aGk=","marks":[{"index":1}]}}`,
		"fetch\n"+`{"claim":`+claim+`,"kind":"secret","name":"db","known":0}`,
		"report\n"+`{"claim":`+claim+`,"revision":1,"status":{"phase":"Running",`+
			`"containerStatuses":[{"name":"main","containerID":"cellactor://1-0","state":{"terminated":{"message":"m"}}}]}}`,
		"heartbeat\n"+`{"node":"box","claims":[`+claim+`],"info":{"slots":1,"addresses":["192.0.2.1"],"capacity":{"cpu":"2"}},"log":"x"}`)
	r, wantNoError := fuzzing(f)
	host := r.cell("box")
	_, err := host.Subscribe(agentrpc.Subject("box", agentrpc.ToAgent, "*"),
		func(msg *nats.Msg) { agentrpc.Replier(msg)(protocol.AgentAnswer{Has: true}, nil) })
	testbed.Must(f, err)
	_, err = agentrpc.Request(f.Context(), host, "box", agentrpc.FromAgent, protocol.Heartbeat{Node: "box", Info: events.NodeInfo{
		Slots: 1, Architecture: "amd64", Capacity: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("2"), corev1.ResourceMemory: resource.MustParse("2Gi"),
		},
	}})
	testbed.Must(f, err)
	r.await(r.accept(commands.CreatePod, manifest("name: web, uid: "+uid, "Always", "serve")+"  nodeName: box\n"), commands.StageStarting)
	f.Fuzz(func(t *testing.T, input []byte) {
		verb, body, _ := strings.Cut(string(input), "\n")
		if !slices.Contains(agentrpc.Verbs(agentrpc.FromAgent), verb) {
			t.Skip("nobody is listening there")
		}
		answer, err := host.Request(agentrpc.Subject("box", agentrpc.FromAgent, verb), []byte(body), testbed.Timeout)
		if err != nil || !json.Valid(answer.Data) {
			t.Errorf("the answer is %v, %v", answer, err)
		}
		wantNoError(t)
	})
}
