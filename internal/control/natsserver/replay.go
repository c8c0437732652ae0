package natsserver

import (
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/auth/access"
	"github.com/cellactor/cellactor/internal/api/output"
)

const (
	replayPrefix = "cell.replay."
	// maxIdle is the longest that a user's consumer may outlive its reader.
	maxIdle      = time.Hour
	relayTimeout = 5 * time.Second
	// maxRelays bounds the requests in hand.
	maxRelays = 256
)

// readable are the streams that users may replay.
var readable = []string{events.Stream, output.Stream}

// GuardReplay answers users' JetStream requests, with what JetStream says to those that only
// read, and only what the user may. A push consumer could deliver into the log's own subjects,
// and a durable one would stay for ever. Denied hears of what a user was forbidden, and must not block.
func (b *Bus) GuardReplay(conn *nats.Conn, denied func(events.User, events.CommandDenied)) error {
	g, slots := &guard{conn: conn, readers: map[string]*readers{}}, make(chan struct{}, maxRelays)
	_, err := conn.Subscribe(replayPrefix+">", func(msg *nats.Msg) {
		user, known := b.Sender(msg)
		if !known || msg.Reply == "" || !b.Active() {
			return
		}
		select {
		case slots <- struct{}{}:
			go func() {
				defer func() { <-slots }()
				answer, err := g.relay(user, strings.TrimPrefix(msg.Subject, replayPrefix), msg.Data)
				if denial, is := denialOf(err); is {
					denied(user, denial)
				}
				respond(msg, answer, err)
			}()
		default:
			respond(msg, nil, commands.Refuse(commands.Unavailable, "the controller has %d such requests in hand; try again", maxRelays))
		}
	})
	return err
}

func respond(msg *nats.Msg, answer []byte, err error) {
	if err == nil {
		// JetStream's own replies are not held to the limit. After any other error, the asker tries again.
		if !errors.Is(msg.Respond(answer), nats.ErrMaxPayload) {
			return
		}
		err = commands.Refuse(commands.TooLarge,
			"the reply has %d bytes, which is more than one message holds; ask for fewer subjects", len(answer))
	}
	refusal := &server.ApiError{Code: http.StatusServiceUnavailable, Description: err.Error()}
	switch commands.CodeOf(err) {
	case commands.Forbidden:
		refusal.Code = http.StatusForbidden
	case commands.TooLarge:
		refusal.Code = http.StatusRequestEntityTooLarge
	default:
	}
	answer, _ = json.Marshal(server.ApiResponse{Type: server.JSApiSystemResponseType, Error: refusal})
	_ = msg.Respond(answer) // The asker tries again.
}

func forbid(format string, args ...any) error {
	return commands.Refuse(commands.Forbidden, format, args...)
}

type guard struct {
	conn *nats.Conn

	mu      sync.Mutex
	readers map[string]*readers
}

var apiCall = regexp.MustCompile(`^(?:INFO|STREAM\.NAMES|STREAM\.LIST|` +
	`(STREAM\.INFO|STREAM\.MSG\.GET)\.([^.]+)|(CONSUMER\.(?:CREATE|INFO|DELETE))\.([^.]+)(?:\..+)?)$`)

func (g *guard) relay(user events.User, call string, body []byte) (answer []byte, err error) {
	parts := apiCall.FindStringSubmatch(call)
	if parts == nil {
		return nil, forbid("users only read streams, and %s is not for that", call)
	}
	verb, stream := parts[1]+parts[3], parts[2]+parts[4]
	if stream != "" && !slices.Contains(readable, stream) {
		return nil, forbid("only the streams %s can be read", strings.Join(readable, " and "))
	}
	switch verb {
	case "CONSUMER.CREATE":
		if body, err = vet(body, user, vetConsumer); err == nil {
			return g.createConsumer(user, call, body)
		}
	case "STREAM.INFO":
		body, err = vet(body, user, vetCensus)
	}
	if err != nil {
		return nil, err
	}
	if answer, err = g.ask(call, body); err == nil && verb == "STREAM.MSG.GET" {
		return withheldIfForeign(user, answer)
	}
	return answer, err
}

func (g *guard) ask(call string, body []byte) ([]byte, error) {
	answer, err := g.conn.Request("$JS.API."+call, body, relayTimeout)
	if err != nil {
		return nil, err
	}
	return answer.Data, nil
}

// vet gives the request as it was understood here, so that the server cannot read it differently.
func vet[Request any](body []byte, user events.User, check func(events.User, Request) error) ([]byte, error) {
	var request Request
	if err := json.Unmarshal(body, &request); err != nil && len(body) > 0 {
		return nil, forbid("the request cannot be read: %v", err)
	}
	if err := check(user, request); err != nil {
		return nil, err
	}
	return json.Marshal(request)
}

func vetConsumer(user events.User, request server.CreateConsumerRequest) error {
	config := request.Config
	switch {
	case config.Durable != "" || config.InactiveThreshold > maxIdle || config.PauseUntil != nil:
		return forbid("a consumer may not be durable or paused, or stay idle for more than %s; remember a sequence and start from it", maxIdle)
	case config.AckWait > maxIdle || len(config.BackOff) > 0: // The server keeps it for that much longer.
		return forbid("a consumer may not have a backoff, or an ack_wait of more than %s", maxIdle)
	case config.PriorityPolicy != server.PriorityNone || len(config.PriorityGroups) > 0 || config.Direct || config.Sourcing:
		return forbid("a consumer may not have priorities, or be direct or sourcing")
	case config.DeliverSubject != "":
		return forbid("a consumer may not have a deliver_subject; use a pull consumer")
	case len(config.FilterSubjects) == 0 || config.FilterSubject != "":
		config.FilterSubjects = append(slices.Clip(config.FilterSubjects), config.FilterSubject)
	}
	for _, filter := range config.FilterSubjects {
		if err := checkSubject(user, filter); err != nil {
			return err
		}
	}
	return nil
}

func vetCensus(user events.User, request server.JSApiStreamInfoRequest) error {
	if request.SubjectsFilter == "" {
		return nil
	}
	return checkSubject(user, request.SubjectsFilter)
}

// checkSubject refuses a subject or a filter that may match what is not the user's.
func checkSubject(user events.User, subject string) error {
	namespace := ""
	switch tokens := strings.Split(subject, "."); {
	case subject == events.ClusterKey.Subject(): // It names the archives, which any reading needs.
		return nil
	// In the log, what is in no namespace has a token less.
	case strings.HasPrefix(subject, events.SubjectPrefix) && len(tokens) == 5:
		namespace = tokens[3]
	case strings.HasPrefix(subject, "cell.output.") && len(tokens) > 3:
		namespace = tokens[2]
	}
	if namespace == "*" {
		namespace = ""
	}
	if err := access.CheckNamespace(user, namespace); err != nil {
		return foreignRead{err, subject, namespace}
	}
	return nil
}

// withheldIfForeign answers as for a message that is not there.
func withheldIfForeign(user events.User, answer []byte) ([]byte, error) {
	if !access.IsConfined(user) {
		return answer, nil
	}
	var got server.JSApiMsgGetResponse
	if err := json.Unmarshal(answer, &got); err != nil || got.Message == nil || checkSubject(user, got.Message.Subject) == nil {
		return answer, err
	}
	return json.Marshal(server.ApiResponse{Type: got.Type, Error: server.NewJSNoMessageFoundError()})
}
