//go:build e2e

package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// sidecar records each SIGUSR2 and, as Consul's proxy, each request to Envoy's admin port. It exits on SIGTERM.
func sidecar(name string) error {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGUSR2)
	if slices.Contains(os.Args, "-shutdown-drain-listeners") {
		admin, err := net.Listen("tcp", "127.0.0.1:19000")
		if err != nil {
			return err
		}
		go func() {
			log.Fatal(http.Serve(admin, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				record(name, r.Method+":"+r.RequestURI)
			})))
		}()
	}
	record(name, "start")
	for <-signals == syscall.SIGUSR2 {
		record(name, "SIGUSR2")
	}
	record(name, "term")
	if err := save(name); err != nil {
		return err
	}
	record(name, "exit")
	return nil
}

// warm serves a readiness check, and records "ready" when it first passes.
func warm(name, port, duration string) error {
	wait, err := time.ParseDuration(duration)
	if err != nil {
		return err
	}
	readyAt, passed := time.Now().Add(wait), sync.OnceFunc(func() { record(name, "ready") })
	return http.ListenAndServe(":"+port, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if time.Now().Before(readyAt) {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		passed()
	}))
}

// save writes the last data that the judge looks for. The record has no count of starts, which reads as attempt 0.
func save(name string) error {
	unix.Umask(0) // containers of other users share the directories
	dir := "/e2e/state/" + name
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	return os.WriteFile(dir+"/saved.0", []byte("saved\n"), 0o666)
}

// record adds a line to the probes' record.
func record(name, kind string) {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &now); err != nil {
		log.Fatal(err)
	}
	events, err := os.OpenFile("/e2e/events", os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = events.Close() }()
	if _, err := fmt.Fprintf(events, "%.3f %s %s\n", time.Duration(now.Nano()).Seconds(), name, kind); err != nil {
		log.Fatal(err)
	}
}
