package ui

import (
	"net/http"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

// streamPause gathers what happens in a burst into one message.
const streamPause = 100 * time.Millisecond

// stream sends each message from next, and calls next again when its channel is ready. A nil channel ends the stream.
// A slow reader gets fewer messages, and nothing queues for it.
//
// It uses a WebSocket, since all windows of a browser share six plain connections to a server.
func stream[T any](w http.ResponseWriter, r *http.Request, next func() (T, <-chan struct{})) {
	socket, err := websocket.Accept(w, r, nil) // This refuses a page of another origin.
	if err != nil {
		return
	}
	defer socket.Close(websocket.StatusNormalClosure, "")
	ctx := socket.CloseRead(r.Context())
	for {
		message, changed := next()
		if wsjson.Write(ctx, socket, message) != nil || changed == nil {
			return
		}
		time.Sleep(streamPause)
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
