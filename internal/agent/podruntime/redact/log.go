package redact

import (
	"context"
	"log/slog"
)

// Logger gives a logger that hides the values in the attributes of each record.
func (s *Set) Logger(log *slog.Logger) *slog.Logger { return slog.New(handler{log.Handler(), s}) }

type handler struct {
	slog.Handler
	set *Set
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	clean := slog.NewRecord(record.Time, record.Level, record.Message, record.PC)
	for attr := range record.Attrs {
		text := attr.Value.Resolve().String()
		if hidden := h.set.Text(text); hidden != text {
			attr.Value = slog.StringValue(hidden)
		}
		clean.AddAttrs(attr)
	}
	return h.Handler.Handle(ctx, clean)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(attrs), h.set}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.Handler.WithGroup(name), h.set}
}
