package gateway

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"
	utilcache "k8s.io/apimachinery/pkg/util/cache"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/engine/entity"
)

// These bound the commands that wait for their answer, in number and in bytes. One user may take half.
// Commands that remove something may take a quarter more, so that a flood can still be stopped.
const (
	maxWaiting      = 16384
	maxWaitingBytes = 128 << 20
	// maxRetried bounds the commands whose latest try is remembered.
	maxRetried = 16384
)

var errOvertaken = errors.New("a later try has come first")

// An arrival is a command that has been let in.
type arrival struct {
	msg *nats.Msg
	command
	at time.Time
}

// An intake bounds the commands' rate, and their backlog.
type intake struct {
	queue chan *arrival
	rate  int
	// tries has the latest try of the commands that have had several.
	tries *utilcache.LRUExpireCache

	mu    sync.Mutex
	all   load
	users map[string]*share
}

type load struct{ commands, bytes int }

func (l *load) add(sign int, a arrival) {
	l.commands += sign
	l.bytes += sign * a.msg.Size()
}

func (l load) reaches(eighths int) bool {
	return l.commands >= maxWaiting/8*eighths || l.bytes >= maxWaitingBytes/8*eighths
}

// A share is one user's part of the intake. Removals have a rate limit of their own.
type share struct {
	load
	usual, removals *rate.Limiter
	earlier         sync.WaitGroup
}

func (in *intake) open(perSecond int) {
	in.queue = make(chan *arrival, maxWaiting/8*10)
	in.rate = perSecond
	in.tries = utilcache.NewLRUExpireCache(maxRetried)
	in.users = map[string]*share{}
}

func (in *intake) admit(a arrival) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.isOvertaken(a) {
		return errOvertaken
	}
	own := in.users[a.user.Name]
	if own == nil {
		own = &share{usual: rate.NewLimiter(rate.Limit(in.rate), in.rate), removals: rate.NewLimiter(rate.Limit(in.rate), in.rate)}
		in.users[a.user.Name] = own
	}
	limiter, ofAll, ofOwn := own.usual, 8, 4
	if removes(a.msg.Subject) {
		limiter, ofAll, ofOwn = own.removals, 10, 5
	}
	switch {
	case own.reaches(ofOwn):
		return commands.Refuse(commands.Unavailable, "%s has %d commands waiting, of %d MiB; try again", a.user.Name, own.commands, own.bytes>>20)
	case in.all.reaches(ofAll):
		return commands.Refuse(commands.Unavailable, "the controller has %d commands waiting, of %d MiB; try again",
			in.all.commands, in.all.bytes>>20)
	case !limiter.AllowN(a.at, 1):
		return commands.Refuse(commands.Unavailable, "%s sends more than %d commands a second; try again", a.user.Name, in.rate)
	}
	a.earlier = &own.earlier
	own.add(1, a)
	in.all.add(1, a)
	in.queue <- &a
	return nil
}

func removes(subject string) bool {
	return strings.HasSuffix(subject, ".delete") || subject == commands.RemoveUser || subject == commands.Down
}

// isOvertaken reports whether a later try of the command came first. The sender may have taken the
// refusal of that try as final, so the earlier try must not take effect.
func (in *intake) isOvertaken(a arrival) bool {
	try, err := strconv.Atoi(header(a.msg, commands.HeaderTry))
	if err != nil || a.origin.Request == "" {
		return false
	}
	if latest, known := in.tries.Get(a.origin.Request); known && try < latest.(int) {
		return true
	}
	if try > 1 {
		in.tries.Add(a.origin.Request, try, entity.RepeatWindow)
	}
	return false
}

func (in *intake) leave(a arrival) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.users[a.user.Name].add(-1, a)
	in.all.add(-1, a)
}

func (in *intake) busy() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.all.commands > 0
}
