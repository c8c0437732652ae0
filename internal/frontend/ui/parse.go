package ui

import (
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/cellactor/cellactor/internal/history/audit"
)

// What the user types is parsed here, so that it means the same as on the command line.

// A requirement is one part of a label selector.
type requirement struct {
	Key      string             `json:"key"`
	Operator selection.Operator `json:"operator"`
	Values   []string           `json:"values"`
}

func serveSelector(w http.ResponseWriter, r *http.Request) {
	parsed, err := labels.ParseToRequirements(r.URL.Query().Get("text"))
	if err != nil {
		http.Error(w, clip(err.Error()), http.StatusBadRequest)
		return
	}
	all := []requirement{}
	for _, each := range parsed {
		all = append(all, requirement{each.Key(), each.Operator(), each.ValuesUnsorted()})
	}
	answer(w, all, nil)
}

// serveMoment gives a sequence, or else a time. A time without a zone is in the browser's.
func (s *Server) serveMoment(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	zone, err := time.LoadLocation(query.Get("zone"))
	if err != nil { // The browser may know a zone that this build does not.
		zone = time.FixedZone("", 60*int(numberIn(r, "offset")))
	}
	now, _ := s.board.read()
	parsed, err := audit.ParseMoment(query.Get("text"), now.clock.now().In(zone))
	if err != nil {
		http.Error(w, clip(err.Error()), http.StatusBadRequest)
		return
	}
	answer(w, moment{Seq: parsed.Seq, Time: max(parsed.Time.UnixMilli(), 0)}, nil)
}
