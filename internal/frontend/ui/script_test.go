package ui

import (
	"strings"
	"testing"
	"unique"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// A script is a timeline written by hand, for what depends on exact times or needs no controller.
type script []change

// pod begins a lane. Its time is in Unix milliseconds.
func (s *script) pod(path string, at int64, stage commands.Stage, labels string) *lane {
	namespace, name, _ := strings.Cut(path, "/")
	l := &lane{ID: uint64(len(*s) + 1), Kind: events.KindPod, Namespace: namespace, Name: name, Created: at}
	s.change(l, at, stage, labels)
	return l
}

func (s *script) change(l *lane, at int64, stage commands.Stage, labels string) {
	now := state{Stage: stage, Ready: true}
	*s = append(*s, change{moment{uint64(len(*s) + 1), at}, l, unique.Make(now), unique.Make(""), unique.Make(labels)})
}

// on puts the pod of the latest change on a node.
func (s *script) on(node string) {
	(*s)[len(*s)-1].peer = unique.Make(node)
}

// failed gives the pod of the latest change that phase.
func (s *script) failed() {
	last := &(*s)[len(*s)-1]
	now := last.state.Value()
	now.Phase = corev1.PodFailed
	last.state = unique.Make(now)
}

// extend shows a server's pages what has been written since it was started.
func (s *script) extend(server *Server) {
	server.board.update(func(now *snapshot) { now.changes = *s })
}

func (s *script) serve(t testing.TB, start int64) *Server {
	server := standAlone(t)
	server.board.update(func(now *snapshot) { *now = snapshot{start: moment{Time: start}, changes: *s} })
	return server
}
