// Package backoff spaces out retries, without drawing a random number.
package backoff

import (
	"context"
	"hash/fnv"
	"time"
)

// A Policy doubles from First up to Cap.
type Policy struct {
	First, Cap time.Duration
}

// Quick is for a message that got no answer.
var Quick = Policy{First: 20 * time.Millisecond, Cap: 2 * time.Second}

// Delay gives the wait after the n-th failure in a row, counted from 1. Up to a quarter is taken off
// as jitter, which derives from key, so that callers that failed together do not retry together.
func (p Policy) Delay(n int, key string) time.Duration {
	delay := p.First
	for i := 1; i < n && delay < p.Cap; i++ {
		delay *= 2
	}
	delay = min(delay, p.Cap)
	hash := fnv.New32a()
	hash.Write([]byte{byte(n)})
	hash.Write([]byte(key))
	return delay - delay/4096*time.Duration(hash.Sum32()%1024)
}

// Sleep waits for d, and reports false if ctx has ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return ctx.Err() == nil
	}
}
