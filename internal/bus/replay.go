package bus

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	replayPrefix = "cell.replay."
	// maxIdle is the longest that a user's consumer may outlive its reader.
	maxIdle       = time.Hour
	createTimeout = 5 * time.Second
)

// GuardReplay stands between users and the making of consumers. A push consumer
// could deliver into the log's own subjects, and a durable one would stay for ever.
func (b *Bus) GuardReplay(conn *nats.Conn) error {
	_, err := conn.Subscribe(replayPrefix+">", func(msg *nats.Msg) {
		answer, err := createConsumer(conn, strings.TrimPrefix(msg.Subject, replayPrefix), msg.Data)
		if err != nil {
			answer, _ = json.Marshal(server.ApiResponse{
				Type:  server.JSApiConsumerCreateResponseType,
				Error: &server.ApiError{Code: http.StatusForbidden, Description: err.Error()},
			})
		}
		_ = msg.Respond(answer) // Without a reply subject there is nobody to tell.
	})
	return err
}

func createConsumer(conn *nats.Conn, target string, request []byte) ([]byte, error) {
	request, err := vetConsumer(target, request)
	if err != nil {
		return nil, err
	}
	answer, err := conn.Request("$JS.API.CONSUMER.CREATE."+target, request, createTimeout)
	if err != nil {
		return nil, err
	}
	return answer.Data, nil
}

// vetConsumer gives the request as it was understood here, so that the server
// cannot read it differently.
func vetConsumer(target string, body []byte) ([]byte, error) {
	var request server.CreateConsumerRequest
	if err := json.Unmarshal(body, &request); err != nil {
		return nil, fmt.Errorf("the request cannot be read: %w", err)
	}
	stream, _, _ := strings.Cut(target, ".")
	switch config := request.Config; {
	case !slices.Contains(readable, stream):
		return nil, fmt.Errorf("only the streams %s can be read", strings.Join(readable, " and "))
	case config.Durable != "" || config.InactiveThreshold > maxIdle:
		return nil, fmt.Errorf("a consumer may not be durable, or stay idle for more than %s; remember a sequence and start from it", maxIdle)
	case config.DeliverSubject != "":
		return nil, errors.New("a consumer may not have a deliver_subject; use a pull consumer")
	}
	return json.Marshal(request)
}
