package uplink

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/keys"
	"github.com/cellactor/cellactor/internal/wire"
)

// answerWithin is how long the lobby lets a visitor stay.
const answerWithin = 10 * time.Second

// AskLobby visits the controller's lobby once. An error means that it was not reached.
func AskLobby(ctx context.Context, keyFile string, remote Remote, question wire.Question) (wire.Answer, error) {
	key, err := keys.User(keyFile)
	if err != nil {
		return wire.Answer{}, err
	}
	public, err := key.PublicKey()
	if err != nil {
		return wire.Answer{}, err
	}
	options, err := remote.secure()
	if err != nil {
		return wire.Answer{}, err
	}
	conn, err := nats.Connect(remote.URL, append(options, nats.Nkey(public, key.Sign), nats.Token(wire.LobbyLogin), nats.NoReconnect())...)
	if isRefusal(err) {
		return comeAgain("too many hosts are in the controller's lobby"), nil
	}
	if err != nil {
		return wire.Answer{}, err
	}
	defer conn.Close()
	answer, err := exchange(ctx, conn, public, question)
	if err != nil {
		return comeAgain("the controller has not answered: " + err.Error()), ctx.Err()
	}
	return answer, nil
}

func exchange(ctx context.Context, conn *nats.Conn, key string, question wire.Question) (answer wire.Answer, err error) {
	body, err := json.Marshal(question)
	if err != nil {
		return answer, err
	}
	inbox, err := conn.SubscribeSync(wire.LobbyInbox(key))
	if err != nil {
		return answer, err
	}
	// With a reply subject, a controller that is still starting says so at once.
	if err := conn.PublishRequest(wire.LobbySubject(key), inbox.Subject, body); err != nil {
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

func comeAgain(why string) wire.Answer {
	return wire.Answer{Error: commands.Refuse(commands.Unavailable, "%s", why)}
}
