package image

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/cellactor/cellactor/internal/engine/backoff"
)

const (
	// maxTries counts those in a row that bring nothing.
	maxTries = 4
	// A Retry-After of up to maxWaitInPull is sat out. A longer one fails the pull, so that the pod's status tells of it.
	maxWaitInPull = 30 * time.Second
	maxRetryAfter = 15 * time.Minute
)

var (
	retryBackoff      = backoff.Policy{First: 500 * time.Millisecond, Cap: 2 * time.Second}
	transientStatuses = []int{
		http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
	}
)

// A pausedError is a failure after which the registry has asked for a pause.
type pausedError struct {
	error
	wait time.Duration
}

// RetryAfter gives the pause that the registry asked for when a pull failed, or 0.
func RetryAfter(err error) time.Duration {
	var paused pausedError
	errors.As(err, &paused) // Any other error leaves it zero.
	return paused.wait
}

// retrying repeats a request that met a transient failure.
type retrying struct {
	next    http.RoundTripper
	backoff backoff.Policy
}

func (t retrying) RoundTrip(request *http.Request) (*http.Response, error) {
	for try := 1; ; try++ {
		response, err := t.next.RoundTrip(request)
		isLast := try == maxTries || request.Body != nil
		var asked time.Duration
		if err != nil {
			if isLast || !isCut(err) {
				return nil, err
			}
		} else {
			asked = retryAfter(response.Header, time.Now())
			if !isTransient(response.StatusCode) || isLast && asked == 0 {
				return response, nil
			}
			answer := transport.CheckError(response)
			response.Body.Close()
			if isLast || asked > maxWaitInPull {
				return nil, pausedError{fmt.Errorf("%w; the registry asks for a pause of %s", answer, asked.Round(time.Second)), asked}
			}
		}
		// The jitter keeps the cells of a batch from coming back together.
		wait := max(asked, t.backoff.Delay(try, "")) + rand.N(t.backoff.First)
		if !backoff.Sleep(request.Context(), wait) {
			return nil, request.Context().Err()
		}
	}
}

func isTransient(status int) bool { return slices.Contains(transientStatuses, status) }

func isCut(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// retryAfter reads seconds or a date, and gives 0 for anything else.
func retryAfter(header http.Header, now time.Time) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if date, err := http.ParseTime(text); err == nil {
		return min(max(date.Sub(now), 0), maxRetryAfter)
	}
	return 0
}
