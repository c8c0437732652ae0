package natsserver

import (
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/internal/api/agentrpc"
)

// Anybody who reaches the port may connect to enrol. Each such connection counts for the
// whole of enrolWithin, so these limits bound the rate as well as the number.
const (
	enrolWithin           = 10 * time.Second
	maxEnrolling          = 512
	maxEnrollingAtAddress = 32 // at one address, so that it cannot keep the others out
	maxRequestSize        = 8 << 10
)

type applicants struct {
	mu           sync.Mutex
	byConnection map[connection]*applicant
}

type applicant struct {
	key, address string
	asked        bool
}

func (b *Bus) enterToEnrol(from connection, address, key string, user *jwt.UserClaims) error {
	if !b.applicants.take(from, &applicant{key: key, address: address}) {
		return errors.New("too many hosts are enrolling")
	}
	time.AfterFunc(enrolWithin, func() {
		b.close(from)
		b.applicants.free(from)
	})
	user.Name, user.Subs, user.Limits.Payload = agentrpc.EnrolLogin, 1, maxRequestSize
	user.Pub.Allow.Add(agentrpc.EnrolSubject(key))
	user.Sub.Allow.Add(agentrpc.EnrolInbox(key))
	return nil
}

// ServeEnrolment gives each applicant one answer. The applicant has proved that it holds the key.
func (b *Bus) ServeEnrolment(conn *nats.Conn, answer func(key string, request []byte) []byte) error {
	_, err := conn.Subscribe(agentrpc.EnrolSubject("*"), func(msg *nats.Msg) {
		key := strings.TrimPrefix(msg.Subject, agentrpc.EnrolSubject(""))
		if allowed, connections := b.applicants.ask(key); !allowed {
			for _, c := range connections {
				b.close(c)
			}
			return
		}
		// The applicant's own reply subject could turn the answer into a write to the log.
		// An applicant that gets no answer asks again.
		go func() { _ = conn.Publish(agentrpc.EnrolInbox(key), answer(key, msg.Data)) }()
	})
	return err
}

func (a *applicants) take(c connection, wanted *applicant) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	neighbours := 0
	for _, s := range a.byConnection {
		if s.address == wanted.address {
			neighbours++
		}
	}
	if len(a.byConnection) >= maxEnrolling || neighbours >= maxEnrollingAtAddress {
		return false
	}
	a.byConnection[c] = wanted
	return true
}

func (a *applicants) free(c connection) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.byConnection, c)
}

// ask allows one request for each of the key's connections. After that it gives them, to be closed.
func (a *applicants) ask(key string) (allowed bool, connections []connection) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for c, s := range a.byConnection {
		switch {
		case s.key != key:
		case s.asked:
			connections = append(connections, c)
		default:
			s.asked = true
			return true, nil
		}
	}
	return false, connections
}
