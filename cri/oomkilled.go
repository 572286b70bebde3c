package cri

import "context"

// OOMKilled reports whether the runtime blames an instance's exit on the OOM killer.
func (c *Client) OOMKilled(ctx context.Context, id string) (bool, error) {
	d, err := c.inspect(ctx, id, false)
	return d.oomKilled, err
}
