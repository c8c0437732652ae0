package actors

import "sync"

const (
	maxIdleHands = 64
	// throughput is protoactor's own default: the messages after which a mailbox yields.
	throughput = 300
)

// A crew is an actor.Dispatcher that keeps its goroutines. protoactor's own starts one for
// each turn of a mailbox, and growing their stacks took an eighth of a busy controller's time.
//
// Work never waits for other work, which may block: whenever some is queued, a hand is on its way.
type crew struct {
	mu    sync.Mutex
	queue []func()
	// idle has the way to wake each waiting hand, the last to have worked on top.
	idle            []chan struct{}
	called, stopped bool
}

func (*crew) Throughput() int { return throughput }

func (c *crew) Schedule(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue = append(c.queue, work)
	c.call()
}

func (c *crew) call() {
	if c.called {
		return
	}
	c.called = true
	if last := len(c.idle) - 1; last >= 0 {
		c.idle[last] <- struct{}{}
		c.idle = c.idle[:last]
	} else {
		go c.hand()
	}
}

func (c *crew) hand() {
	wake := make(chan struct{}, 1)
	for {
		c.mu.Lock()
		for c.called = false; len(c.queue) > 0; c.mu.Lock() {
			work := c.queue[0]
			if c.queue[0], c.queue = nil, c.queue[1:]; len(c.queue) > 0 {
				c.call()
			}
			c.mu.Unlock()
			work()
		}
		stays := !c.stopped && len(c.idle) < maxIdleHands
		if stays {
			c.idle = append(c.idle, wake)
		}
		if c.mu.Unlock(); !stays {
			return
		}
		<-wake
	}
}

// stop lets the idle hands go. Work that still comes is done.
func (c *crew) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, wake := range c.idle {
		wake <- struct{}{}
	}
	c.idle, c.stopped = nil, true
}
