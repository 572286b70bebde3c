//go:build e2e

package main

import (
	"context"
	"io"
	"net/http"
	"os/signal"
	"syscall"
	"time"
)

// work is how long a request takes, so that a stop finds some in flight.
const work = 100 * time.Millisecond

// app echoes each request's body, at the address that the recipes give an app.
func app() error {
	stopped, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer cancel()
	server := &http.Server{Addr: "127.0.0.1:8000", Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the client notices a short one
		time.Sleep(work)
		_, _ = w.Write(body)
	})}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		return err
	case <-stopped.Done():
		return server.Shutdown(context.Background())
	}
}
