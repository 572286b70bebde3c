package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"time"
)

// patience is how long a call waits for a daemon that may be frozen.
const patience = 10 * time.Second

var (
	// ErrDown means that no daemon listens on the socket.
	ErrDown = errors.New("the daemon is not running")
	// ErrNoAnswer means that a daemon listens, but did not answer.
	ErrNoAnswer = errors.New("the daemon does not answer")
)

// Client calls a daemon. If the caller may not open the socket, its errors wrap
// [fs.ErrPermission].
type Client struct {
	socket string
	http   http.Client
}

// NewClient returns a client of the daemon at socket. It keeps no connection
// between calls, and needs no closing.
func NewClient(socket string) *Client {
	return &Client{socket, http.Client{Timeout: patience, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}}
}

// Status returns what is enforced now.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return call[Status](ctx, c, http.MethodGet, pathStatus)
}

// PodPlan returns the plan of the running pod "namespace/name".
func (c *Client) PodPlan(ctx context.Context, key string) (PodPlan, error) {
	return call[PodPlan](ctx, c, http.MethodGet, pathPodPlan+"?pod="+url.QueryEscape(key))
}

// NodePlan returns the plan for a node shutdown that begins now.
func (c *Client) NodePlan(ctx context.Context) (NodePlan, error) {
	return call[NodePlan](ctx, c, http.MethodGet, pathNodePlan)
}

// Terminations returns the recent terminations of the pod or workload "namespace/name",
// or of all pods if key is empty, oldest first.
func (c *Client) Terminations(ctx context.Context, key string) ([]Termination, error) {
	return call[[]Termination](ctx, c, http.MethodGet, pathTerminations+"?pod="+url.QueryEscape(key))
}

// NodeReport returns the last node shutdown. It is an error if there was none.
func (c *Client) NodeReport(ctx context.Context) (NodeReport, error) {
	return call[NodeReport](ctx, c, http.MethodGet, pathNodeReport)
}

// SetPaused pauses or resumes the daemon.
func (c *Client) SetPaused(ctx context.Context, paused bool) error {
	path := pathResume
	if paused {
		path = pathPause
	}
	_, err := call[struct{}](ctx, c, http.MethodPost, path)
	return err
}

func call[T any](ctx context.Context, c *Client, method, path string) (answer T, err error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://lastout"+path, nil)
	if err != nil {
		return answer, fmt.Errorf("call the daemon: %w", err)
	}
	resp, err := c.http.Do(req)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return answer, fmt.Errorf("open %s: %w; run this command as root", c.socket, fs.ErrPermission)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return answer, fmt.Errorf("%w (nothing listens on %s)", ErrDown, c.socket)
	case err != nil:
		return answer, fmt.Errorf("%w on %s: %w", ErrNoAnswer, c.socket, errors.Unwrap(err))
	}
	defer func() { _ = resp.Body.Close() }()

	body := json.NewDecoder(resp.Body)
	if resp.StatusCode != http.StatusOK {
		var f failure
		if body.Decode(&f) != nil || f.Error == "" {
			f.Error = "the daemon answered " + resp.Status + "; if lastout was upgraded, run `systemctl restart lastout`"
		}
		return answer, errors.New(f.Error)
	}
	if err := body.Decode(&answer); err != nil {
		return answer, fmt.Errorf("read the daemon's answer: %w", err)
	}
	return answer, nil
}
