package agentrpc

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
)

// FilesSubject is where a node asks the file store. The body is a claim as a line of JSON, and then a files.Request.
func FilesSubject(node string) string { return Subject(node, FromAgent, "files") }

// ErrNoAnswer tells the file store's silence from its refusals.
var ErrNoAnswer = commands.Refuse(commands.Unavailable, "the file store does not answer")

// RequestFiles asks the file store once, for a claim's pod. An error that is worth another try has the code Unavailable.
func RequestFiles(ctx context.Context, conn *nats.Conn, claim events.Claim, request files.Request) (files.Response, error) {
	line, _ := json.Marshal(claim) // Strings and numbers cannot fail.
	reply, err := conn.RequestWithContext(ctx, FilesSubject(claim.Node), slices.Concat(line, []byte{'\n'}, request.Encode()))
	if err != nil {
		return files.Response{}, fmt.Errorf("%w: %w", ErrNoAnswer, err)
	}
	return files.DecodeResponse(reply.Data)
}

// DecodeFiles reads what came on a FilesSubject.
func DecodeFiles(body []byte) (claim events.Claim, request files.Request, err error) {
	line, rest, _ := bytes.Cut(body, []byte{'\n'})
	if err := json.Unmarshal(line, &claim); err != nil {
		return claim, request, commands.Refuse(commands.Invalid, "the claim cannot be read: %v", err)
	}
	request, err = files.DecodeRequest(rest)
	return claim, request, err
}
