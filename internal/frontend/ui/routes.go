package ui

import (
	"context"
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"slices"
	"strconv"

	"github.com/cellactor/cellactor/commands"
)

//go:embed page
var embedded embed.FS

func (s *Server) routes() http.Handler {
	page, _ := fs.Sub(embedded, "page") // It fails only for a malformed name.
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServerFS(page))
	mux.HandleFunc("/api/feed", s.serveFeed)
	mux.HandleFunc("/api/selector", serveSelector)
	mux.HandleFunc("/api/moment", s.serveMoment)
	mux.HandleFunc("/api/lanes/{id}/story", s.ofLane(serveStory))
	mux.HandleFunc("/api/lanes/{id}/output", s.ofLane(serveOutput))
	mux.HandleFunc("/api/lanes/{id}/contents", s.ofLane(serveContents))
	mux.HandleFunc("/api/lanes/{id}/trees/{digest}", s.ofLane(ofTree(serveListing)))
	mux.HandleFunc("/api/lanes/{id}/trees/{digest}/file", s.ofLane(ofTree(serveFile)))
	mux.HandleFunc("/api/lanes/{id}/trees/{digest}/tar", s.ofLane(ofTree(serveTar)))
	return mux
}

type laneHandler func(http.ResponseWriter, *http.Request, *link, *lane)

// ofLane serves what must be asked of the controller, for as long as the link to it lasts.
func (s *Server) ofLane(serve laneHandler) http.HandlerFunc {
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

// answer sends a value as JSON, or else the controller's error.
func answer(w http.ResponseWriter, value any, err error) {
	switch {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value) // It fails only if the page has gone.
	case commands.CodeOf(err) == commands.NotFound:
		http.Error(w, err.Error(), http.StatusNotFound)
	default:
		http.Error(w, err.Error(), http.StatusBadGateway)
	}
}

// numberIn gives a parameter of the query, and 0 if that is no number.
func numberIn(r *http.Request, name string) int64 {
	number, _ := strconv.ParseInt(r.URL.Query().Get(name), 10, 64)
	return number
}
