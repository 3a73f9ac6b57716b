package wire

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

// MaxFrame is the most data that one frame carries.
const MaxFrame = 256 << 10

const frameHeader = 17

// HeartbeatInterval is how often the controller pings an agent during a batch of calls.
const HeartbeatInterval = 100 * time.Millisecond

// maxHeartbeatAge is how long a peer that sends heartbeats counts as present after its last frame.
const maxHeartbeatAge = 5 * HeartbeatInterval / 2

type frameKind byte

const (
	frameOpen frameKind = iota + 1
	frameData
	frameEnd
	frameAbort
	frameInterrupt
	frameCredit
	frameQuit
	// Pings and pongs are not numbered or kept.
	framePing
	framePong
)

type frame struct {
	kind   frameKind
	stream uint32
	data   []byte
}

// largeFrames spares the garbage collector while a file streams.
var largeFrames = sync.Pool{New: func() any { return new([MaxFrame]byte) }}

func frameBuffer(size int) []byte {
	if size < MaxFrame/2 {
		return make([]byte, size)
	}
	return largeFrames.Get().(*[MaxFrame]byte)[:size]
}

func recycle(buffer []byte) {
	if cap(buffer) == MaxFrame {
		largeFrames.Put((*[MaxFrame]byte)(buffer[:MaxFrame]))
	}
}

var (
	// ErrQuit is why a link that either side ended on purpose is closed.
	ErrQuit = errors.New("the connection was closed")
	// ErrProtocol is why a link whose peer broke the rules is closed.
	ErrProtocol = errors.New("protocol error")

	errReplaced = errors.New("another pipe took over")
)

// Link carries streams over one pipe after another. Frames are numbered, and kept until the peer has acknowledged
// them; a new pipe repeats those and the peer drops what it has seen. So every byte arrives exactly once, wherever a
// pipe breaks. What is kept is bounded by the streams' windows.
type Link struct {
	accept func(*Stream)
	done   chan struct{}

	mu       sync.Mutex
	writable sync.Cond
	// kept[0] has the number firstKept. Numbers wrap around.
	kept                []frame
	firstKept, received uint32
	// spent holds large frames that have been acknowledged. A pipe's writer may still be at them, so the one writer
	// recycles them.
	spent      [][]byte
	writers    int
	ping, pong bool
	// pipe counts the pipes; only the newest is served.
	pipe      int
	connected bool
	heard     time.Time
	// frameReceived is closed by the next frame, if WaitForPeer has made it.
	frameReceived chan struct{}
	streams       map[uint32]*Stream
	lastStream    uint32
	err           error
}

// NewLink makes a link with no pipe yet. accept is handed each stream that the peer opens, and must not block.
// The controller passes nil: only it opens streams.
func NewLink(accept func(*Stream)) *Link {
	l := &Link{accept: accept, done: make(chan struct{}), heard: time.Now(), streams: map[uint32]*Stream{}}
	l.writable.L = &l.mu
	return l
}

// Serve carries the link over a pipe until reading fails or another pipe takes over. The caller then closes the pipe.
func (l *Link) Serve(r io.Reader, w io.Writer) error {
	l.mu.Lock()
	l.pipe++
	pipe := l.pipe
	l.heard, l.connected = time.Now(), true
	l.writable.Broadcast()
	l.mu.Unlock()

	go l.writeFrames(pipe, bufio.NewWriter(w))
	err := l.readFrames(pipe, bufio.NewReader(r))

	l.mu.Lock()
	defer l.mu.Unlock()
	if errors.Is(err, ErrProtocol) || errors.Is(err, ErrQuit) {
		l.closeLocked(err)
	}
	if l.pipe == pipe {
		l.pipe++
		l.connected = false
		l.writable.Broadcast()
	}
	return err
}

// writeFrames leaves a failure for the reader to notice: what the peer wrote before it went must still be read.
func (l *Link) writeFrames(pipe int, w *bufio.Writer) {
	var batch []frame
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writers++
	defer func() { l.writers-- }()
	next := l.firstKept
	for l.pipe == pipe {
		if l.writers == 1 {
			for _, buffer := range l.spent {
				recycle(buffer)
			}
		}
		l.spent = nil
		if int32(next-l.firstKept) < 0 {
			next = l.firstKept
		}
		number, ack := next, l.received
		batch = append(batch[:0], l.kept[next-l.firstKept:]...)
		next += uint32(len(batch))
		if l.ping {
			batch = append(batch, frame{kind: framePing})
		} else if l.pong {
			batch = append(batch, frame{kind: framePong})
		}
		l.ping, l.pong = false, false
		if len(batch) == 0 {
			l.writable.Wait()
			continue
		}
		l.mu.Unlock()
		for i, f := range batch {
			header := append(w.AvailableBuffer(), byte(f.kind))
			for _, field := range [...]uint32{number + uint32(i), ack, f.stream, uint32(len(f.data))} {
				header = binary.BigEndian.AppendUint32(header, field)
			}
			_, _ = w.Write(header) // An error comes back from Flush.
			_, _ = w.Write(f.data)
		}
		clear(batch)
		err := w.Flush()
		l.mu.Lock()
		if err != nil {
			return
		}
	}
}

func (l *Link) readFrames(pipe int, r io.Reader) error {
	var header [frameHeader]byte
	field := func(i int) uint32 { return binary.BigEndian.Uint32(header[1+4*i:]) }
	for {
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return err
		}
		f := frame{kind: frameKind(header[0]), stream: field(2)}
		if f.kind < frameOpen || f.kind > framePong || field(3) > MaxFrame {
			return fmt.Errorf("%w: got %q instead of a frame", ErrProtocol, header)
		}
		f.data = frameBuffer(int(field(3)))
		if _, err := io.ReadFull(r, f.data); err != nil {
			return err
		}
		if err := l.receive(pipe, field(0), field(1), f); err != nil {
			return err
		}
	}
}

func (l *Link) receive(pipe int, number, ack uint32, f frame) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pipe != pipe {
		return errReplaced
	}
	l.heard = time.Now()
	if l.frameReceived != nil {
		close(l.frameReceived)
		l.frameReceived = nil
	}
	if acknowledged := int(int32(ack - l.firstKept)); acknowledged > len(l.kept) {
		return fmt.Errorf("%w: a frame that was never sent is acknowledged", ErrProtocol)
	} else if acknowledged > 0 {
		for _, f := range l.kept[:acknowledged] {
			if cap(f.data) == MaxFrame {
				l.spent = append(l.spent, f.data)
			}
		}
		clear(l.kept[:acknowledged])
		l.kept, l.firstKept = l.kept[acknowledged:], ack
	}
	switch ahead := int32(number - l.received); {
	case f.kind == framePing:
		l.pong = true
		l.writable.Broadcast()
		return nil
	case f.kind == framePong || ahead < 0:
		return nil
	case ahead > 0:
		return fmt.Errorf("%w: a frame is missing", ErrProtocol)
	}
	l.received++
	s := l.streams[f.stream]
	switch {
	case f.kind == frameQuit:
		return ErrQuit
	case f.kind == frameOpen && (l.accept == nil || s != nil):
		return fmt.Errorf("%w: unexpected stream", ErrProtocol)
	case f.kind == frameOpen && l.err == nil:
		l.accept(l.newStream(f.stream))
	case s != nil:
		return s.receive(f)
	}
	return nil
}

func (l *Link) send(f frame) {
	l.kept = append(l.kept, f)
	l.writable.Broadcast()
}

// Open starts a stream. A request that is not nil is all that will be written to it: it is at most MaxFrame long, and
// becomes the link's. After an error, nothing was sent.
func (l *Link) Open(request []byte) (*Stream, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return nil, l.err
	}
	l.lastStream++
	s := l.newStream(l.lastStream)
	l.send(frame{frameOpen, s.id, nil})
	if request != nil {
		l.send(frame{frameData, s.id, request})
		l.send(frame{frameEnd, s.id, nil})
	}
	return s, nil
}

// Ping makes the peer hear from this side, and answer.
func (l *Link) Ping() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ping = true
	l.writable.Broadcast()
}

// Silence is how long the peer has not been heard from.
func (l *Link) Silence() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.heard)
}

// WaitForPeer returns nil as soon as the link has a pipe on which a frame arrived within maxHeartbeatAge, and the cause
// if ctx ends first.
func (l *Link) WaitForPeer(ctx context.Context) error {
	for ctx.Err() == nil {
		l.mu.Lock()
		if l.connected && time.Since(l.heard) <= maxHeartbeatAge {
			l.mu.Unlock()
			return nil
		}
		if l.frameReceived == nil {
			l.frameReceived = make(chan struct{})
		}
		frameReceived := l.frameReceived
		l.mu.Unlock()
		select {
		case <-frameReceived:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// Idle reports whether no stream is open.
func (l *Link) Idle() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.streams) == 0
}

// Close fails every stream with err, and tells the peer to do likewise if a pipe still works.
func (l *Link) Close(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.send(frame{kind: frameQuit})
		l.closeLocked(err)
	}
}

// CloseIfIdle closes a link that has no stream open, and reports whether the link is now closed.
func (l *Link) CloseIfIdle(err error) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.streams) == 0 && l.err == nil {
		l.send(frame{kind: frameQuit})
		l.closeLocked(err)
	}
	return l.err != nil
}

func (l *Link) closeLocked(err error) {
	if l.err != nil {
		return
	}
	l.err = err
	for _, s := range l.streams {
		s.stop(err)
	}
	close(l.done)
}

// Done is closed when the link is.
func (l *Link) Done() <-chan struct{} { return l.done }
