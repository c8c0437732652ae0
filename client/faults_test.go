package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/api/session"
)

// A fakeController answers as a test tells it to, on a real NATS server. It is
// for the faults that the real one cannot be made to show.
type fakeController struct {
	t      *testing.T
	conn   *nats.Conn
	config Config
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newKey(t *testing.T) (public, seedFile string) {
	t.Helper()
	pair, err := nkeys.CreateUser()
	must(t, err)
	public, err = pair.PublicKey()
	must(t, err)
	seed, err := pair.Seed()
	must(t, err)
	seedFile = filepath.Join(t.TempDir(), "user.nk")
	must(t, os.WriteFile(seedFile, seed, 0o600))
	return public, seedFile
}

func connect(t *testing.T, config Config) *Client {
	t.Helper()
	c, err := Connect(config)
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

func newFakeController(t *testing.T) *fakeController {
	t.Helper()
	public, seedFile := newKey(t)
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir(),
		Nkeys: []*server.NkeyUser{{Nkey: public}},
	})
	must(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	config := Config{URL: s.ClientURL(), SeedFile: seedFile}
	return &fakeController{t: t, config: config, conn: connect(t, config).conn}
}

func (f *fakeController) serve(subject string, answer func(*nats.Msg) (any, *commands.Error)) {
	_, err := f.conn.Subscribe(subject, func(request *nats.Msg) {
		body, refusal := answer(request)
		reply := nats.NewMsg(request.Reply)
		if refusal != nil {
			body = commands.Reply{Error: refusal}
			reply.Header.Set(commands.HeaderErrorCode, "400")
		}
		var err error
		if reply.Data, err = json.Marshal(body); err != nil {
			f.t.Error(err)
		}
		_ = request.RespondMsg(reply) // The test may have ended.
	})
	must(f.t, err)
	must(f.t, f.conn.Flush())
}

func podAt(name string, seq int, stage commands.Stage) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: "u", ResourceVersion: fmt.Sprint(seq)},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}},
		Status: corev1.PodStatus{
			Conditions:        []corev1.PodCondition{{Type: commands.StageCondition, Reason: string(stage)}},
			ContainerStatuses: []corev1.ContainerStatus{{Name: "main", ContainerID: output.Run{Attempt: 1}.ContainerID("u", "main")}},
		},
	}
}

func TestACommandIsRetriedUnderOneID(t *testing.T) {
	fake := newFakeController(t)
	ids := make(chan string, 10)
	fake.serve(commands.DeletePod, func(request *nats.Msg) (any, *commands.Error) {
		ids <- request.Header.Get(commands.HeaderMessageID)
		switch len(ids) {
		case 1, 2:
			return nil, commands.Refuse(commands.Unavailable, "busy")
		case 3:
			return commands.Reply{OK: true, Seq: 7}, nil
		}
		return nil, commands.RefuseField("name", "is wrong")
	})
	c := connect(t, fake.config)
	if reply, err := c.DeletePod(t.Context(), commands.Delete{}); err != nil || reply.Seq != 7 {
		t.Fatalf("got %+v, %v", reply, err)
	}
	if _, err := c.DeletePod(t.Context(), commands.Delete{}); commands.CodeOf(err) != commands.Invalid || len(ids) != 4 {
		t.Fatalf("got %v after %d requests", err, len(ids))
	}
	if first := <-ids; first == "" || <-ids != first || <-ids != first || <-ids == first {
		t.Error("the tries of one command must share an ID, and the next command needs another")
	}
}

func TestSilenceAndStrangers(t *testing.T) {
	config := newFakeController(t).config
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := connect(t, config).Pods(ctx, Selection{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with no patience set, got %v before the context ended", err)
	}
	config.Patience = time.Millisecond
	if _, err := connect(t, config).Pods(t.Context(), Selection{}); !errors.Is(err, ErrNoController) {
		t.Errorf("with no responder, got %v", err)
	}
	_, config.SeedFile = newKey(t)
	if _, err := Connect(config); !errors.Is(err, nats.ErrAuthorization) || errors.Is(err, ErrNoController) {
		t.Errorf("with an unknown key, got %v", err)
	}
}

func TestAWatchMakesUpForLostMessages(t *testing.T) {
	for name, loseMessages := range map[string]func(*Client, *fakeController){
		"reconnect": func(c *Client, _ *fakeController) { must(t, c.conn.ForceReconnect()) },
		"overflow": func(c *Client, fake *fakeController) {
			for range feedCapacity + 1 {
				must(t, fake.conn.Publish(podStates("default", "a"), []byte(`{"namespace":"default","name":"a","seq":1}`)))
			}
			for f := range c.feeds {
				for len(f.stale) == 0 {
					time.Sleep(time.Millisecond)
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			fake := newFakeController(t)
			var mu sync.Mutex
			pods := []*corev1.Pod{podAt("a", 1, commands.StageRunning), podAt("b", 2, commands.StageRunning), podAt("c", 3, commands.StageRunning)}
			fake.serve(commands.ListPods, func(*nats.Msg) (any, *commands.Error) {
				mu.Lock()
				defer mu.Unlock()
				return map[string][]*corev1.Pod{"items": pods}, nil
			})
			fake.serve(commands.GetPod, func(*nats.Msg) (any, *commands.Error) { return nil, commands.Refuse(commands.NotFound, "gone") })
			c := connect(t, fake.config)
			// The periodic listing must not be what saves it.
			ctx, cancel := context.WithTimeout(t.Context(), resyncMany-time.Second)
			defer cancel()
			var seen []string
			for changed, err := range c.WatchPods(ctx, Selection{}) {
				must(t, err)
				for _, pod := range changed {
					seen = append(seen, pod.Name+" "+string(PodStage(pod)))
				}
				if len(seen) > 3 {
					break
				}
				mu.Lock()
				pods = []*corev1.Pod{pods[0], podAt("b", 4, commands.StageFinished)}
				mu.Unlock()
				loseMessages(c, fake)
			}
			if want := []string{"a Running", "b Running", "c Running", "c Deleted", "b Finished"}; !slices.Equal(seen, want) {
				t.Errorf("saw %q, want %q", seen, want)
			}
		})
	}
}

func TestOutputShowsCutsAndSkipsRepeats(t *testing.T) {
	fake := newFakeController(t)
	fake.serve(commands.GetPod, func(*nats.Msg) (any, *commands.Error) { return podAt("a", 1, commands.StageFinished), nil })
	c := connect(t, fake.config)
	_, err := c.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: output.Stream, Subjects: []string{"cell.output.>"}})
	must(t, err)
	source := output.Source{Namespace: "default", Pod: "a", UID: "u", Container: "main"}
	for _, chunk := range []struct{ offset, marks, data string }{
		{"100", "0:1:5 3:2:6", "outerr"}, {"103", "0:2:6 3:1:7", "errnew"}, {"120", "0:1:8", "last"},
	} {
		_, err := c.js.PublishMsg(t.Context(), &nats.Msg{
			Subject: source.Subject(output.Run{Attempt: 1}), Data: []byte(chunk.data),
			Header: nats.Header{"Cellactor-Offset": {chunk.offset}, "Cellactor-Marks": {chunk.marks}},
		})
		must(t, err)
	}
	var got []string
	for piece, err := range c.Output(t.Context(), commands.Get{Name: "a"}, OutputOptions{Container: "main", Follow: true}) {
		must(t, err)
		got = append(got, fmt.Sprintf("%d %s %t %d", piece.Cut, piece.Data, piece.Stderr, piece.Time.UnixNano()))
	}
	if want := []string{"100 out false 5", "0 err true 6", "0 new false 7", "11 last false 8"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTailAtEveryLengthWhereverChunksEnd(t *testing.T) {
	fake := newFakeController(t)
	fake.serve(commands.GetPod, func(*nats.Msg) (any, *commands.Error) { return podAt("a", 1, commands.StageFinished), nil })
	c := connect(t, fake.config)
	store, err := output.OpenStore(t.Context(), c.js, 1, 0)
	must(t, err)
	source := output.Source{Namespace: "default", Pod: "a", UID: "u", Container: "main"}
	for i, texts := range [][]string{{"a\nb", "b", "b\n", "\n\nc\n"}, {"d\ne\n", "f"}, {"g\n", "h\ni\n"}} {
		chunk := output.Chunk{Run: output.Run{Attempt: 1 + i/2, Number: i % 2}}
		for _, text := range texts {
			chunk.Data = []byte(text)
			must(t, store.Writer(source, 1<<20).Append(t.Context(), chunk))
			chunk.Offset += int64(len(text))
		}
	}
	for attempt, whole := range map[int]string{1: "a\nbbb\n\n\nc\nd\ne\nf", 2: "g\nh\ni\n"} {
		lines := slices.Collect(strings.Lines(whole))
		for tail := range len(lines) + 2 {
			var got []byte
			for piece, err := range c.Output(t.Context(), commands.Get{Name: "a"},
				OutputOptions{Container: "main", Attempt: attempt, Tail: new(int64(tail))}) {
				must(t, err)
				got = append(got, piece.Data...)
				if piece.Cut > 0 {
					t.Errorf("the last %d lines show a cut", tail)
				}
			}
			if want := strings.Join(lines[max(len(lines)-tail, 0):], ""); string(got) != want {
				t.Errorf("the last %d lines of attempt %d are %q, want %q", tail, attempt, got, want)
			}
		}
	}
}

func TestAConsumerOnALostServerIsNotAskedForAgain(t *testing.T) {
	fake := newFakeController(t)
	fake.config.Patience = time.Second
	c := connect(t, fake.config)
	_, err := c.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"s"}})
	must(t, err)
	var lost string
	_, err = fake.conn.Subscribe("relay.>", func(request *nats.Msg) {
		if lost = cmp.Or(lost, request.Subject); request.Subject == lost {
			_ = request.Respond([]byte(`{"error":{"code":503,"description":"timeout"}}`))
		} else {
			_ = fake.conn.PublishRequest(strings.Replace(request.Subject, "relay", "$JS.API", 1), request.Reply, request.Data)
		}
	})
	must(t, errors.Join(err, fake.conn.Flush()))
	c.js, err = jetstream.NewWithAPIPrefix(c.conn, "relay")
	must(t, err)
	must(t, (&cursor{client: c, stream: "S", subject: "s"}).drain(t.Context()))
}

func TestARequestOutlastsAMoveToAnotherServer(t *testing.T) {
	fake := newFakeController(t)
	c := connect(t, fake.config)
	var move sync.Once
	fake.serve(commands.GetPod, func(*nats.Msg) (any, *commands.Error) {
		move.Do(func() { _ = c.conn.ForceReconnect() })
		return podAt("job", 1, commands.StageRunning), nil
	})
	_, err := c.Pod(t.Context(), commands.Get{Name: "job"})
	must(t, err)
}

func TestASessionOutlastsTheClientsPatience(t *testing.T) {
	fake := newFakeController(t)
	fake.config.Patience = time.Nanosecond
	s := &userSession{client: connect(t, fake.config), subject: "session"}
	tries := 0
	_, err := fake.conn.Subscribe(s.subject, func(request *nats.Msg) {
		reply := nats.NewMsg(request.Reply)
		if tries++; tries <= minTries {
			reply.Header.Set("Status", "503") // This is how a server says that nobody listens.
		}
		_ = request.RespondMsg(reply) // A failure shows as silence.
	})
	must(t, err)
	must(t, fake.conn.Flush())
	_, err = s.ask(t.Context(), session.Request{Op: session.Keep})
	must(t, err)
}
