package controller_test

import (
	"fmt"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/internal/control/controller"
)

func TestAStartIsTriedAgainWhileAnotherCreatesTheStreams(t *testing.T) {
	for refusal, passes := range map[*jetstream.APIError]bool{
		{Code: 404, ErrorCode: jetstream.JSErrCodeStreamNotFound}: true,
		{Code: 400, ErrorCode: jetstream.JSErrCodeBadRequest}:     false,
	} {
		if got := controller.IsRetryable(fmt.Errorf("open the stream: %w", refusal)); got != passes {
			t.Errorf("%v: got %t", refusal, got)
		}
	}
}
