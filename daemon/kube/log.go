package kube

import (
	"context"
	"log/slog"

	"github.com/go-logr/logr"
)

// withLog sends what client-go logs about calls made with ctx to log.
func withLog(ctx context.Context, log *slog.Logger) context.Context {
	return logr.NewContext(ctx, logr.FromSlogHandler(demoted{log.Handler()}))
}

// demoted logs at debug level, since whatever matters also comes back as an
// error. It drops client-go's verbose levels, which print whole pods.
type demoted struct{ next slog.Handler }

func (h demoted) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo && h.next.Enabled(ctx, slog.LevelDebug)
}

func (h demoted) Handle(ctx context.Context, r slog.Record) error {
	// logr does not ask before it logs an error.
	if !h.Enabled(ctx, r.Level) {
		return nil
	}
	r.Level = slog.LevelDebug
	return h.next.Handle(ctx, r)
}

func (h demoted) WithAttrs(attrs []slog.Attr) slog.Handler { return demoted{h.next.WithAttrs(attrs)} }

func (h demoted) WithGroup(name string) slog.Handler { return demoted{h.next.WithGroup(name)} }
