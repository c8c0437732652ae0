package sim

import (
	"time"

	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

const (
	// latency is what a hop takes when nothing is wrong.
	latency = time.Millisecond
	// maxDelay outlasts the timeout of most calls.
	maxDelay = 45 * time.Second
)

var errNoResponders = fault.New(fault.Unreachable, "no responders")

// The weather is the faults that last for a while.
type weather struct {
	// outage cuts every process off from NATS, and so from the log.
	outage bool
	// cellsCutOff keeps all cells from being heard, and nobody is told.
	cellsCutOff  bool
	logFull      bool
	registryDown bool
}

// carry takes a request to deliver, and its answer back. On either way it may be
// lost or held up, and so overtaken; on the way there it may also be repeated.
func (w *world) carry(request reactor.Request, deliver func(reactor.Request)) {
	reply := request.Reply
	request.Reply = func(result reactor.Result, err error) {
		w.sawAnswer(request.Message, err)
		w.hop(lostAnswer, func() { reply(result, err) })
	}
	w.hop(lostMessage, func() { deliver(request) })
	if w.strikes(repeatedMessage) {
		w.after(w.between(latency, maxDelay), func() { deliver(request) })
	}
}

func (w *world) hop(loss Fault, arrive func()) {
	switch {
	case w.strikes(loss):
	case w.strikes(reorderedMessage):
		w.after(w.between(2*latency, maxDelay), arrive)
	default:
		w.after(latency, arrive)
	}
}

// toControllers reaches every controller, as a NATS subject does.
func (w *world) toControllers(request reactor.Request) {
	w.carry(request, func(request reactor.Request) {
		if len(w.controllers) == 0 || w.weather.outage {
			request.Reply(nil, errNoResponders)
			return
		}
		for _, c := range w.controllers {
			c.hear(request)
		}
	})
}
