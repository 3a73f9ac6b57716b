package transport

import "context"

// WarmAhead is Warm in the background.
func (c *Conn) WarmAhead(ctx context.Context) <-chan error {
	ended := make(chan error, 1)
	go func() { ended <- c.Warm(ctx) }()
	return ended
}

// WarmIfConnected starts the agent ahead of need, if the host has been logged in to already, so that raw commands can
// go through it rather than each through a session and a become of its own. It tries once a host, and a failure is
// left for the first module to meet.
func (c *Conn) WarmIfConnected(ctx context.Context) {
	c.pool.mu.Lock()
	h := c.pool.hosts[c.target]
	c.pool.mu.Unlock()
	if h != nil && h.clientBesides(nil) != nil && !h.warmedEarly.Swap(true) {
		_ = c.Warm(ctx)
	}
}
