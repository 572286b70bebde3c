package kube

import (
	"context"
	"log/slog"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
)

// withLog sends what client-go logs about calls made with ctx to log. That is at
// debug level, since whatever matters also comes back as an error. funcr drops
// client-go's verbose levels, which print whole pods.
func withLog(ctx context.Context, log *slog.Logger) context.Context {
	return logr.NewContext(ctx, funcr.New(func(_, line string) { log.Debug("client-go", "said", line) }, funcr.Options{}))
}
