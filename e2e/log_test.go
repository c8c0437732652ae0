//go:build e2e && linux

package e2e

import (
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// log gives every commit, or those of an entity such as "pod/web".
func (s *site) log(entity ...string) (commits []events.Commit) {
	s.Helper()
	for line := range strings.Lines(s.run(append([]string{"audit", "log", "-o", "jsonl"}, entity...)...).ok()) {
		commits = append(commits, decode[events.Commit](s, line))
	}
	return commits
}

// eventsIn names the events of commits. A step is named with its event, as in
// "StepCompleted-start".
func eventsIn(commits ...events.Commit) (names []string) {
	for _, commit := range commits {
		for _, event := range commit.Events {
			name := events.TypeOf(event)
			if completed, ok := event.(events.StepCompleted); ok {
				name += "-" + completed.Step
			}
			names = append(names, name)
		}
	}
	return names
}

func (s *site) wantNoEvent(entity string, unwanted ...string) {
	s.Helper()
	history := eventsIn(s.log(entity)...)
	if len(history) == 0 || slices.ContainsFunc(history, func(name string) bool { return slices.Contains(unwanted, name) }) {
		s.Errorf("%s has the history %v; want one without %v", entity, history, unwanted)
	}
}

// connect gives a connection that ends with the present controller.
func (s *site) connect() *nats.Conn {
	s.Helper()
	url, err := os.ReadFile(s.data.URL())
	testbed.Must(s, err)
	key, err := nats.NkeyOptionFromSeed(s.data.AdminKey())
	testbed.Must(s, err)
	conn, err := nats.Connect(strings.TrimSpace(string(url)), key, nats.NoReconnect(), nats.Timeout(testbed.Timeout))
	testbed.Must(s, err)
	s.Cleanup(conn.Close)
	return conn
}

func (s *site) request(conn *nats.Conn, subject, body string) commands.Reply {
	s.Helper()
	answer, err := conn.Request(subject, []byte(body), testbed.Timeout)
	testbed.Must(s, err)
	return decode[commands.Reply](s, string(answer.Data))
}

// upon acts the moment that an event is next published, and gives a way to wait
// for that. The controller is not held meanwhile, and may get a little further.
func (s *site) upon(event string, act func()) (await func()) {
	s.Helper()
	conn, acted := s.connect(), make(chan struct{})
	actOnce := sync.OnceFunc(func() {
		act()
		close(acted)
	})
	_, err := conn.Subscribe("cell.events.>", func(message *nats.Msg) {
		if commit, err := events.Decode(0, message.Data); err != nil {
			s.Errorf("%s: %v", message.Subject, err)
		} else if slices.Contains(eventsIn(commit), event) {
			actOnce()
		}
	})
	testbed.Must(s, err)
	testbed.Must(s, conn.Flush())
	return func() {
		s.Helper()
		select {
		case <-acted:
		case <-time.After(testbed.Timeout):
			s.Fatalf("%s was never published", event)
		}
	}
}
