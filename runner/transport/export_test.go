package transport

// LimitConnections stands for a low limit on open files.
func (p *Pool) LimitConnections(n int) { p.descriptors = make(chan struct{}, n) }
