package uplink

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
)

// answerWithin is how long the controller keeps an enrolment connection open.
const answerWithin = 10 * time.Second

// Enrol sends one join request. An error means that the controller was not reached.
func Enrol(ctx context.Context, keyFile string, remote Remote, request agentrpc.JoinRequest) (agentrpc.Answer, error) {
	options, public, err := remote.options(keyFile)
	if err != nil {
		return agentrpc.Answer{}, err
	}
	conn, err := nats.Connect(remote.URL, append(options, nats.Token(agentrpc.EnrolLogin), nats.NoReconnect())...)
	if isRefusal(err) {
		return comeAgain("too many hosts are enrolling with the controller"), nil
	}
	if err != nil {
		return agentrpc.Answer{}, err
	}
	defer conn.Close()
	answer, err := exchange(ctx, conn, public, request)
	if err != nil {
		return comeAgain("the controller has not answered: " + err.Error()), ctx.Err()
	}
	return answer, nil
}

func exchange(ctx context.Context, conn *nats.Conn, key string, request agentrpc.JoinRequest) (answer agentrpc.Answer, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return answer, err
	}
	inbox, err := conn.SubscribeSync(agentrpc.EnrolInbox(key))
	if err != nil {
		return answer, err
	}
	// With a reply subject, a controller that is still starting says so at once.
	if err := conn.PublishRequest(agentrpc.EnrolSubject(key), inbox.Subject, body); err != nil {
		return answer, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	msg, err := inbox.NextMsgWithContext(ctx)
	if err != nil {
		return answer, err
	}
	err = json.Unmarshal(msg.Data, &answer)
	return answer, err
}

func comeAgain(why string) agentrpc.Answer {
	return agentrpc.Answer{Error: commands.Refuse(commands.Unavailable, "%s", why)}
}
