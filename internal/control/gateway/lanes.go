package gateway

import (
	"sync"
)

// lanes runs each user's commands in their order, and different users' side by side.
// Its zero value is ready. The intake bounds what waits here.
type lanes struct {
	mu sync.Mutex
	// waiting has an entry for as long as a user's lane has a goroutine.
	waiting map[string][]func()
}

// run does not block.
func (l *lanes) run(user string, step func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting == nil {
		l.waiting = map[string][]func(){}
	}
	steps, running := l.waiting[user]
	l.waiting[user] = append(steps, step)
	if !running {
		go l.work(user)
	}
}

func (l *lanes) work(user string) {
	for steps := l.take(user); len(steps) > 0; steps = l.take(user) {
		for i, step := range steps {
			steps[i] = nil // This frees the command's body, which the step holds.
			step()
		}
	}
}

func (l *lanes) take(user string) []func() {
	l.mu.Lock()
	defer l.mu.Unlock()
	steps := l.waiting[user]
	if len(steps) == 0 {
		delete(l.waiting, user)
	} else {
		l.waiting[user] = nil
	}
	return steps
}
