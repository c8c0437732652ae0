package controller_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/auth/keys"
	"github.com/cellactor/cellactor/internal/control/controller"
	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// A rig is a real controller and server with fake cells, and a user who speaks
// plain NATS to it.
type rig struct {
	testing.TB
	options    setup
	controller *controller.Controller
	conn       *nats.Conn
	client     *client.Client
	// seedFile is that of a user who has been added.
	seedFile string
}

type setup struct {
	controller.Options
	controller.Tuning
}

func start(t *testing.T, adjust ...func(*setup)) *rig {
	t.Parallel()
	r := &rig{TB: t, options: setup{Options: controllertest.Options(t)}}
	for _, f := range adjust {
		f(&r.options)
	}
	r.up()
	return r
}

func (r *rig) up() {
	r.controller = controllertest.Run(r, r.options.Options, r.options.Apply)
	r.logIn(r.options.Dir.AdminKey())
}

func (r *rig) dial(seedFile string, options ...nats.Option) (*nats.Conn, error) {
	key, err := nats.NkeyOptionFromSeed(seedFile)
	testbed.Must(r, err)
	if r.options.NATS != "" {
		options = append(options, nats.RootCAs(r.options.Dir.CA()))
	}
	conn, err := nats.Connect(r.controller.URL(),
		append(options, key, nats.NoReconnect(), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))...)
	r.Cleanup(conn.Close)
	return conn, err
}

func (r *rig) logIn(seedFile string) {
	var err error
	r.conn, err = r.dial(seedFile)
	testbed.Must(r, err)
	config := client.Config{URL: r.controller.URL(), SeedFile: seedFile}
	if r.options.NATS != "" {
		config.CAFile = r.options.Dir.CA()
	}
	r.client, err = client.Connect(config)
	testbed.Must(r, err)
	r.Cleanup(r.client.Close)
}

// newKey gives the file of a seed, and its public key.
func (r *rig) newKey() (seedFile, public string) {
	seedFile = filepath.Join(r.TempDir(), "key.nk")
	key, err := keys.User(seedFile)
	testbed.Must(r, err)
	public, err = key.PublicKey()
	testbed.Must(r, err)
	return seedFile, public
}

// as adds a user, and gives the rig as they have it.
func (r *rig) as(name string, role events.Role, namespaces ...string) *rig {
	user := *r
	seedFile, public := r.newKey()
	_, err := r.client.AddUser(r.Context(), events.User{Name: name, Key: public, Role: role, Namespaces: namespaces})
	testbed.Must(r, err)
	user.seedFile = seedFile
	user.logIn(seedFile)
	return &user
}

// onBoth runs a test with the embedded server, and with a cluster.
func onBoth(t *testing.T, test func(*rig)) {
	t.Run("embedded", func(t *testing.T) { test(start(t)) })
	t.Run("cluster", func(t *testing.T) {
		test(start(t, func(o *setup) { o.Options = controllertest.StartCluster(t, nil).Options }))
	})
}

func (r *rig) restart() {
	r.client.Close()
	r.controller.Stop()
	r.up()
}

func manifest(metadata, policy, command string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {%s}\nspec:\n  restartPolicy: %s\n"+
		"  containers: [{name: main, image: app, command: [%s]}]\n",
		metadata, policy, command)
}

func job(name string) string     { return manifest("name: "+name, "Never", "echo, hello") }
func service(name string) string { return manifest("name: "+name, "Always", "serve") }

// request takes headers as pairs of name and value.
func (r *rig) request(subject, body string, headers ...string) *nats.Msg {
	r.Helper()
	msg := nats.NewMsg(subject)
	msg.Data = []byte(body)
	for i := 0; i < len(headers); i += 2 {
		msg.Header.Set(headers[i], headers[i+1])
	}
	answer, err := r.conn.RequestMsg(msg, testbed.Timeout)
	testbed.Must(r, err)
	return answer
}

func decode[T any](r *rig, msg *nats.Msg) T {
	r.Helper()
	var value T
	testbed.Must(r, json.Unmarshal(msg.Data, &value))
	return value
}

func (r *rig) send(subject, body string, headers ...string) commands.Reply {
	r.Helper()
	return decode[commands.Reply](r, r.request(subject, body, headers...))
}

func (r *rig) accept(subject, body string, headers ...string) commands.Reply {
	r.Helper()
	reply := r.send(subject, body, headers...)
	if !reply.OK {
		r.Fatalf("%s was refused: %v", subject, reply.Error)
	}
	return reply
}

func (r *rig) refuse(want commands.Code, subject, body string, headers ...string) commands.Error {
	r.Helper()
	msg := r.request(subject, body, headers...)
	reply := decode[commands.Reply](r, msg)
	if reply.OK || reply.Error == nil || reply.Error.Code != want {
		r.Fatalf("%s %.200q: got %s, want %s", subject, body, msg.Data, want)
	}
	if msg.Header.Get(commands.HeaderErrorCode) != string(want) || msg.Header.Get(commands.HeaderError) == "" {
		r.Errorf("the refusal has the headers %v", msg.Header)
	}
	return *reply.Error
}

func (r *rig) subscribe(subject string) *nats.Subscription {
	subscription, err := r.conn.SubscribeSync(subject)
	testbed.Must(r, err)
	testbed.Must(r, r.conn.Flush())
	return subscription
}

func next[T any](r *rig, subscription *nats.Subscription) T {
	r.Helper()
	msg, err := subscription.NextMsg(testbed.Timeout)
	testbed.Must(r, err)
	return decode[T](r, msg)
}

func (r *rig) await(created commands.Reply, stage commands.Stage) *corev1.Pod {
	r.Helper()
	return r.awaitPod(created, string(stage), func(pod *corev1.Pod) bool { return client.PodStage(pod) == stage })
}

func (r *rig) awaitPod(created commands.Reply, what string, holds func(*corev1.Pod) bool) (pod *corev1.Pod) {
	r.Helper()
	testbed.Eventually(r, created.Name+" is "+what, func() bool {
		var err error
		pod, err = r.client.Pod(r.Context(), commands.Get{Namespace: created.Namespace, Name: created.Name, UID: created.UID})
		testbed.Must(r, err)
		return holds(pod)
	})
	return pod
}

func (r *rig) nodes() []*corev1.Node {
	nodes, err := r.client.Nodes(r.Context(), client.Selection{})
	testbed.Must(r, err)
	return nodes
}

func (r *rig) logLength() uint64 {
	js, err := jetstream.New(r.conn)
	testbed.Must(r, err)
	stream, err := js.Stream(r.Context(), events.Stream)
	testbed.Must(r, err)
	return stream.CachedInfo().State.LastSeq
}

func (r *rig) commits() []events.Commit {
	var commits []events.Commit
	for commit, err := range r.client.Log(r.Context(), client.LogOptions{}) {
		testbed.Must(r, err)
		commits = append(commits, commit)
	}
	return commits
}

func eventsOf[E events.Event](r *rig, name string) []E {
	var found []E
	for _, commit := range r.commits() {
		for _, event := range commit.Events {
			if e, ok := event.(E); ok && (name == "" || commit.Name == name) {
				found = append(found, e)
			}
		}
	}
	return found
}
