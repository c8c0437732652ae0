// Package manifest turns what users write into pods that can be trusted: it
// decodes strictly, applies Kubernetes' defaults and rules, and refuses what
// would not run as it does on a kubelet. Every error is a *commands.Error.
package manifest

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cellactor/cellactor/commands"
)

const (
	// MaxBytes limits a command's body, and each object as JSON.
	MaxBytes = 512 << 10
	// MaxFileBytes limits what Objects reads.
	MaxFileBytes = 32 << 20

	// maxDocumentBytes limits one object, or a List without its items: as YAML, or as JSON without its blanks.
	maxDocumentBytes = 1 << 20
	maxDepth         = 100
	// maxAliasWeight limits what the aliases of one file repeat, and what its anchors hold.
	maxAliasWeight = 8 << 20
	// maxCommentLines limits the lines of a YAML file that hold a #. The parser keeps a record of each comment.
	maxCommentLines = 250_000

	// These limit the memory that decoded objects take. The three bytes "{}," can decode to 400.
	maxDecodedObject = 8 << 20
	maxDecodedBody   = 32 << 20
	maxDecodedFile   = 256 << 20

	maxContainers   = 100
	maxGraceSeconds = 365 * 24 * 60 * 60

	maxReported     = 8
	maxWarnings     = 20
	maxMessageRunes = 500
)

func tooLarge(what string, size int) error {
	return commands.Refuse(commands.TooLarge, "%s has %d bytes, and the limit is %d (%d KiB)", what, size, MaxBytes, MaxBytes>>10)
}

func refuseLine(line int, format string, args ...any) *commands.Error {
	return commands.Refuse(commands.Invalid, "line %d: %s", line, clip(fmt.Sprintf(format, args...)))
}

func refuseField(path *field.Path, line int, format string, args ...any) error {
	return commands.RefuseField(clip(path.String()), "%s (line %d)", clip(fmt.Sprintf(format, args...)), line)
}

// refuseAll blames the first field and mentions the next few, so that one
// round of editing can fix them all.
func refuseAll(errs field.ErrorList) error {
	if len(errs) == 0 {
		return nil
	}
	var messages []string
	for _, err := range errs[:min(len(errs), maxReported)] {
		messages = append(messages, clip(err.Error()))
	}
	if rest := len(errs) - len(messages); rest > 0 {
		messages = append(messages, fmt.Sprintf("and %d more", rest))
	}
	return &commands.Error{Code: commands.Invalid, Field: clip(errs[0].Field), Message: strings.Join(messages, "; ")}
}

// within says which of several objects a refusal is about.
func within(place string, err error) error {
	if refusal, ok := errors.AsType[*commands.Error](err); ok {
		return &commands.Error{Code: refusal.Code, Field: refusal.Field, Message: place + ": " + refusal.Message}
	}
	return err
}

// clip cuts the middle, where a message quotes the user's value.
func clip(text string) string {
	runes := []rune(text)
	if len(runes) <= maxMessageRunes {
		return text
	}
	return string(runes[:maxMessageRunes/2]) + "…" + string(runes[len(runes)-maxMessageRunes/2:])
}
