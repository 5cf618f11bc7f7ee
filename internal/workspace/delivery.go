package workspace

const maxConcurrency = 256

// delivery reads how a connector's calls are paced, and how its answers are read.
func (l *loader) delivery(c *Connector, n *node) {
	c.Concurrency = 64
	if concurrency := n.Get("concurrency"); concurrency != nil {
		c.Concurrency = l.Int(concurrency, 1, maxConcurrency)
	}
	for _, status := range l.List(n.Get("not_done")) {
		c.NotDone = append(c.NotDone, l.Int(status, 400, 599))
	}
}
