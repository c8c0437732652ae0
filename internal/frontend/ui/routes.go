package ui

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strconv"
	"time"
)

//go:embed page
var embedded embed.FS

func (s *Server) routes() http.Handler {
	page, _ := fs.Sub(embedded, "page") // It fails only for a malformed name.
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServerFS(page))
	mux.HandleFunc("/api/feed", s.serveFeed)
	mux.HandleFunc("/api/lanes/{id}/story", s.ofLane(serveStory))
	mux.HandleFunc("/api/lanes/{id}/output", s.ofLane(serveOutput))
	return mux
}

// ofLane serves what must be asked of the controller, for as long as the link to it lasts.
func (s *Server) ofLane(serve func(http.ResponseWriter, *http.Request, *link, *lane)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		now, _ := s.board.read()
		id, _ := strconv.ParseUint(r.PathValue("id"), 10, 64) // No lane has the ID 0.
		at := slices.IndexFunc(now.changes, func(c change) bool { return c.lane.ID == id })
		switch {
		case at < 0:
			http.Error(w, "the timeline has no such lane", http.StatusNotFound)
		case now.link == nil:
			http.Error(w, "the controller is not connected", http.StatusServiceUnavailable)
		default:
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			defer context.AfterFunc(now.link.life, cancel)()
			serve(w, r.WithContext(ctx), now.link, now.changes[at].lane)
		}
	}
}

// streamPause gathers what happens in a burst into one message.
const streamPause = 100 * time.Millisecond

// stream sends each message from next as a server-sent event, and calls next again when its channel is
// ready. A nil channel ends the stream. A slow reader gets fewer messages, and nothing queues for it.
func stream[T any](w http.ResponseWriter, r *http.Request, next func() (T, <-chan struct{})) {
	w.Header().Set("Content-Type", "text/event-stream")
	for {
		message, changed := next()
		data, err := json.Marshal(message)
		if err == nil {
			_, err = fmt.Fprintf(w, "data: %s\n\n", data)
		}
		if err != nil || http.NewResponseController(w).Flush() != nil || changed == nil {
			return
		}
		time.Sleep(streamPause)
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}
