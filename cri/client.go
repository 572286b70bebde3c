// Package cri talks to containerd or CRI-O: it keeps the node's pods current,
// learns of exits, runs preStop hooks and stops containers.
package cri

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	// maxMessage is the largest limit of any runtime (CRI-O's).
	maxMessage = 80 << 20
	// window lets a node's list of containers arrive without flow control.
	window = 4 << 20
	// queryTimeout bounds a call that only reads, so that a hung one is tried again.
	queryTimeout = 10 * time.Second
	servingPoll  = 100 * time.Millisecond
)

// Options configure a [Client].
type Options struct {
	// Dial connects to the runtime. It is called again whenever the connection is lost.
	Dial func(context.Context) (net.Conn, error)
	// Exits tells of exits before the runtime does. Without it the runtime is polled.
	Exits Exits
	Log   *slog.Logger
}

// Client is a connection to a container runtime that outlives the runtime's
// restarts. It is safe for concurrent use.
type Client struct {
	conn    *grpc.ClientConn
	runtime runtimeapi.RuntimeServiceClient
	exits   Exits
	log     *slog.Logger
	poked   chan struct{}
	known   cache

	mu      sync.Mutex // guards the fields below
	name    string
	down    error
	waiting []chan<- error // the callers of Refresh since the last list began
	// print is that of the last list, and overheardAt is when another client's list last had it too.
	print       fingerprint
	overheardAt time.Time
}

var errNotAsked = errors.New("the container runtime has not answered yet")

// New returns a client. It connects on first use, so the runtime need not be up.
func New(o Options) (*Client, error) {
	if o.Dial == nil {
		return nil, errors.New("cri: Options.Dial is required")
	}
	conn, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return o.Dial(ctx) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		// Dialling a local socket is cheap, and a grace period may be running.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, MaxDelay: 500 * time.Millisecond},
			MinConnectTimeout: 5 * time.Second,
		}),
		grpc.WithIdleTimeout(0),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage)),
		grpc.WithStaticStreamWindowSize(window),
		grpc.WithStaticConnWindowSize(window),
		grpc.WithReadBufferSize(128<<10),
	)
	if err != nil {
		return nil, fmt.Errorf("create the runtime client: %w", err)
	}
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	return &Client{
		conn: conn, runtime: runtimeapi.NewRuntimeServiceClient(conn), exits: o.Exits, log: o.Log,
		poked: make(chan struct{}, 1), down: errNotAsked, print: fingerprint{seed: maphash.MakeSeed()},
	}, nil
}

// Close cuts off the calls in flight. End [Client.Watch] by its context.
func (c *Client) Close() error { return c.conn.Close() }

// Info returns the runtime's name and version as last heard, such as
// "containerd 2.4.2", and an error for as long as it does not answer.
func (c *Client) Info() (name string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.name, c.down
}

// Probe asks the runtime for its name and version now.
func (c *Client) Probe(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	v, err := c.runtime.Version(ctx, &runtimeapi.VersionRequest{})
	if err != nil {
		return "", fmt.Errorf("ask the container runtime for its version: %w", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.name = v.GetRuntimeName() + " " + strings.TrimPrefix(v.GetRuntimeVersion(), "v")
	if errors.Is(c.down, errNotAsked) {
		c.down = nil
	}
	return c.name, nil
}

// awaitServing returns when the runtime answers, or ctx ends. A connection is not
// enough: containerd accepts one, and refuses every call, until it has recovered
// its containers.
func (c *Client) awaitServing(ctx context.Context) error {
	for {
		if _, err := c.Probe(ctx); err == nil {
			return nil
		}
		if err := sleep(ctx, servingPoll); err != nil {
			return err
		}
	}
}

// setDown records whether the runtime answers, and logs when that changes.
func (c *Client) setDown(err error) {
	c.mu.Lock()
	was, name := c.down, c.name
	c.down = err
	c.mu.Unlock()
	switch {
	case err != nil && (was == nil || errors.Is(was, errNotAsked)):
		c.log.Warn("the container runtime does not answer; keeping what is known of its pods", "error", err)
	case err == nil && was != nil:
		c.log.Info("the container runtime answers again", "runtime", name)
	}
}

// Lost reports whether a call was cut off, because the runtime or the caller
// went away, rather than answered. Its work may or may not have been done.
func Lost(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.Canceled || code == codes.DeadlineExceeded ||
		errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

func notFound(err error) bool { return status.Code(err) == codes.NotFound }

// sleep waits for d, or returns the context's error.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
