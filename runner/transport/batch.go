package transport

import (
	"fmt"
	"sync"

	"nozzle/runner/wire"
)

// batch encodes calls a piece at a time, so that thousands of small files are never in memory at once.
type batch struct {
	calls []wire.Call

	mu sync.Mutex
	// next is the first call that is not encoded, and err why, if it cannot be.
	next int
	err  error
}

func (b *batch) more() bool { return b.next < len(b.calls) && b.err == nil }

// encode returns the next piece.
func (b *batch) encode() (piece []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	piece = make([]byte, 0, 512)
	for b.more() && len(piece) < wire.MaxFrame/2 {
		var err error
		if piece, err = wire.AppendCall(piece, b.calls[b.next]); err != nil {
			b.err = fmt.Errorf("the arguments cannot be sent: %w", err)
		} else {
			b.next++
		}
	}
	return piece
}

// send writes first and all that follows. It encodes a piece ahead, so that a call that cannot be sent is known as such
// before the result of the one before it can arrive.
func (b *batch) send(e *exchange, first []byte) {
	for piece := first; len(piece) > 0; {
		following := b.encode()
		if _, err := e.Write(piece); err != nil {
			return
		}
		piece = following
	}
	e.CloseWrite()
}

// failure is why the i-th call was not sent, or nil.
func (b *batch) failure(i int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i == b.next {
		return b.err
	}
	return nil
}
