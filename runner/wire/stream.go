package wire

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
)

// window is how far a stream's writer may be ahead of its reader. It equals SSH's own.
const window = 2 << 20

// Stream is a two-way run of bytes within a link. A slow reader holds up its own writer and nothing else.
type Stream struct {
	link   *Link
	id     uint32
	ctx    context.Context
	cancel context.CancelCauseFunc

	// The link's lock guards the rest.
	changed sync.Cond
	unread  [][]byte
	offset  int // into unread[0]
	ended   bool
	err     error
	// credit is what this side may still send, allowed what the peer may, and owed what has been read since the peer
	// was last given credit.
	credit, allowed, owed int
}

func (l *Link) newStream(id uint32) *Stream {
	s := &Stream{link: l, id: id, credit: window, allowed: window}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.changed.L = &l.mu
	l.streams[id] = s
	return s
}

func (s *Stream) receive(f frame) error {
	switch {
	case f.kind == frameData && len(f.data) > 0 && len(f.data) <= s.allowed:
		s.allowed -= len(f.data)
		s.unread = append(s.unread, f.data)
	case f.kind == frameCredit && len(f.data) == 4:
		s.credit = min(window, s.credit+int(binary.BigEndian.Uint32(f.data)))
	case f.kind == frameEnd:
		s.ended = true
	case f.kind == frameAbort:
		s.stop(errors.New(string(f.data)))
	case f.kind == frameInterrupt:
		s.cancel(errors.New(string(f.data)))
	default:
		return fmt.Errorf("%w: a frame of the wrong size", ErrProtocol)
	}
	s.changed.Broadcast()
	return nil
}

func (s *Stream) stop(err error) {
	if s.err == nil {
		s.err = err
		delete(s.link.streams, s.id)
		s.cancel(err)
		s.changed.Broadcast()
	}
}

// Context ends when the stream ends or is interrupted.
func (s *Stream) Context() context.Context { return s.ctx }

// next takes up to limit bytes of what has arrived, and returns all of that before it returns an error. If they are the
// last of their frame, the caller recycles spent when it is done with them.
func (s *Stream) next(limit int) (data, spent []byte, err error) {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	for len(s.unread) == 0 {
		if s.ended {
			return nil, nil, io.EOF
		}
		if s.err != nil {
			return nil, nil, s.err
		}
		s.changed.Wait()
	}
	first := s.unread[0]
	data = first[s.offset:min(len(first), s.offset+limit)]
	if s.offset += len(data); s.offset == len(first) {
		spent, s.offset, s.unread[0], s.unread = first, 0, nil, s.unread[1:]
	}
	if s.owed += len(data); s.owed >= window/4 && s.err == nil {
		s.link.send(frame{frameCredit, s.id, binary.BigEndian.AppendUint32(nil, uint32(s.owed))})
		s.allowed, s.owed = s.allowed+s.owed, 0
	}
	return data, spent, nil
}

// Read is for one goroutine at a time, as are CopyN and WriteTo.
func (s *Stream) Read(p []byte) (int, error) {
	data, spent, err := s.next(len(p))
	defer recycle(spent)
	return copy(p, data), err
}

// CopyN is io.CopyN without a buffer in between.
func (s *Stream) CopyN(w io.Writer, n int64) (written int64, err error) {
	for written < n && err == nil {
		var data, spent []byte
		if data, spent, err = s.next(int(min(n-written, MaxFrame))); err == nil {
			_, err = w.Write(data)
			written += int64(len(data))
			recycle(spent)
		}
	}
	return written, err
}

// WriteTo copies the rest of the stream.
func (s *Stream) WriteTo(w io.Writer) (int64, error) {
	written, err := s.CopyN(w, math.MaxInt64)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return written, err
}

func (s *Stream) Write(p []byte) (written int, err error) {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	for written < len(p) {
		if s.err != nil {
			return written, s.err
		}
		n := min(len(p)-written, s.credit, MaxFrame)
		if n == 0 {
			s.changed.Wait()
			continue
		}
		s.link.send(frame{frameData, s.id, append(frameBuffer(n)[:0], p[written:written+n]...)})
		s.credit -= n
		written += n
	}
	return written, nil
}

// CloseWrite lets the peer read io.EOF.
func (s *Stream) CloseWrite() {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	if s.err == nil {
		s.link.send(frame{frameEnd, s.id, nil})
	}
}

// Interrupt ends the stream's Context on both sides, with a cause. The stream can still be read and written.
func (s *Stream) Interrupt(cause error) {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	s.sendCause(frameInterrupt, cause)
	s.cancel(cause)
}

func (s *Stream) sendCause(kind frameKind, cause error) {
	if s.err == nil {
		text := cause.Error()
		s.link.send(frame{kind, s.id, []byte(text[:min(len(text), MaxFrame)])})
	}
}

// Abort ends the stream on both sides, with a cause.
func (s *Stream) Abort(cause error) {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	s.sendCause(frameAbort, cause)
	s.unread, s.ended = nil, false
	s.stop(cause)
}

// Close ends the stream on both sides.
func (s *Stream) Close() error {
	s.Abort(io.ErrClosedPipe)
	return nil
}

// Release forgets a stream that both sides know to be finished, which spares a frame.
func (s *Stream) Release() {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	s.stop(io.ErrClosedPipe)
}
