package bus

import (
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/internal/wire"
)

// Anybody who reaches the port may enter the lobby. A seat stays taken for the
// whole of lobbyStay, so these bound the rate as well as the number.
const (
	lobbyStay       = 10 * time.Second
	maxSeats        = 512
	maxSeatsForAny  = 32 // at one address, so that it cannot keep the others out
	maxQuestionSize = 8 << 10
)

type lobby struct {
	mu sync.Mutex
	// seats are by their connection.
	seats map[connection]*seat
}

type seat struct {
	key, address string
	asked        bool
}

func (b *Bus) enterLobby(from connection, address, key string, user *jwt.UserClaims) error {
	if !b.lobby.take(from, &seat{key: key, address: address}) {
		return errors.New("the lobby is full")
	}
	time.AfterFunc(lobbyStay, func() {
		b.close(from)
		b.lobby.free(from)
	})
	user.Name, user.Subs, user.Limits.Payload = wire.LobbyLogin, 1, maxQuestionSize
	user.Pub.Allow.Add(wire.LobbySubject(key))
	user.Sub.Allow.Add(wire.LobbyInbox(key))
	return nil
}

// ServeLobby gives each visitor one answer. The key is one that it has proved to hold.
func (b *Bus) ServeLobby(conn *nats.Conn, answer func(key string, question []byte) []byte) error {
	_, err := conn.Subscribe(wire.LobbySubject("*"), func(msg *nats.Msg) {
		key := strings.TrimPrefix(msg.Subject, wire.LobbySubject(""))
		if allowed, connections := b.lobby.ask(key); !allowed {
			for _, c := range connections {
				b.close(c)
			}
			return
		}
		// The visitor's own reply subject could turn the answer into a write to the
		// log. One that hears nothing comes again.
		go func() { _ = conn.Publish(wire.LobbyInbox(key), answer(key, msg.Data)) }()
	})
	return err
}

func (l *lobby) take(c connection, wanted *seat) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	neighbours := 0
	for _, s := range l.seats {
		if s.address == wanted.address {
			neighbours++
		}
	}
	if len(l.seats) >= maxSeats || neighbours >= maxSeatsForAny {
		return false
	}
	l.seats[c] = wanted
	return true
}

func (l *lobby) free(c connection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.seats, c)
}

// ask uses up a question of the key's. If it has none left, it gives its connections.
func (l *lobby) ask(key string) (allowed bool, connections []connection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c, s := range l.seats {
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
