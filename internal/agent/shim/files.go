package shim

import (
	"context"
	"errors"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/workload"
)

// Files repeats a request with the next agent if this one goes, which every request allows.
func (o *observer) Files(ctx context.Context, claim events.Claim, request files.Request) (files.Response, error) {
	a, err := o.insist(ctx, call{Op: opFiles, Claim: claim, payload: payloadOf(request.Encode())})
	if err != nil {
		return files.Response{}, err
	}
	return files.DecodeResponse(a.Bytes)
}

// serveFiles puts a refusal in the payload, since the shim repeats a call that fails.
func serveFiles(ctx context.Context, observer workload.Observer, c call) (payload, error) {
	var response files.Response
	request, err := files.DecodeRequest(c.Bytes)
	if err == nil {
		response, err = observer.Files(ctx, c.Claim, request)
	}
	if refusal, is := errors.AsType[*commands.Error](err); is {
		response, err = files.Response{Error: refusal}, nil
	}
	return payloadOf(response.Encode()), err
}
