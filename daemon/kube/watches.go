package kube

import "context"

// watchPeriod is a time in which watches may be open. It ends when they are switched off.
type watchPeriod struct {
	context.Context
	end context.CancelFunc
}

// SetWatching ends every watch of this client, or lets them resume. An API server that is
// told to stop waits for the watches that are open. Other requests are not affected.
func (c *Client) SetWatching(on bool) {
	switch period := c.watching.Load(); {
	case !on:
		period.end()
	case period == nil || period.Err() != nil:
		ctx, end := context.WithCancel(context.Background())
		c.watching.Store(&watchPeriod{ctx, end})
	}
}

// ifWatching runs a watch until watches are switched off, which is no error.
func (c *Client) ifWatching(ctx context.Context, watch func(context.Context) error) error {
	period := c.watching.Load()
	if period.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(period, cancel)()
	if err := watch(ctx); period.Err() == nil {
		return err
	}
	return nil
}
