package sys

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

// pipes are a command's three streams. They are ours and not os/exec's, whose Wait would last as long as any daemon
// that inherits them.
type pipes struct {
	stdin, feed    *os.File
	stdout, stderr capture
	heard          chan struct{}
}

// open makes the pipes and starts to serve them. stop is called if the command must not go on.
func (p *pipes) open(input io.Reader, stop func(error)) (err error) {
	p.heard = make(chan struct{}, 1)
	for _, output := range []*capture{&p.stdout, &p.stderr} {
		if output.ourEnd, output.childEnd, err = os.Pipe(); err != nil {
			return err
		}
		output.closed = make(chan struct{})
		go output.collect(p.heard, stop)
	}
	if input == nil {
		return nil
	}
	if p.stdin, p.feed, err = os.Pipe(); err != nil {
		return err
	}
	go func() {
		defer p.feed.Close()
		_, _ = io.Copy(p.feed, strictInput{input, stop}) // a command need not read all of its input
	}()
	return nil
}

// strictInput stops the command when its input fails, so that it never takes a part for the whole.
type strictInput struct {
	source io.Reader
	stop   func(error)
}

func (s strictInput) Read(buffer []byte) (int, error) {
	n, err := s.source.Read(buffer)
	if err != nil && err != io.EOF {
		s.stop(fmt.Errorf("reading the command's input: %w", err))
	}
	return n, err
}

// drain waits until both outputs are closed or have fallen silent.
func (p *pipes) drain(ctx context.Context) {
	for _, output := range []*capture{&p.stdout, &p.stderr} {
		for open := true; open; {
			select {
			case <-output.closed:
				open = false
			case <-p.heard:
			case <-time.After(quietAfterExit):
				return
			case <-ctx.Done():
				return
			}
		}
	}
}

// discardOutput ends the capture, and passes each output to a process that discards it. The command can then write on
// after this process has exited.
func (p *pipes) discardOutput() {
	for _, output := range []*capture{&p.stdout, &p.stderr} {
		_ = output.ourEnd.SetReadDeadline(time.Now()) // pipes support deadlines
		<-output.closed
		reader := newDetachedShell("command -p cat")
		reader.Stdin = output.ourEnd
		if reader.Start() == nil {
			go func() { _ = reader.Wait() }()
		}
	}
}

func (p *pipes) closeChildEnds() { closeFiles(p.stdin, p.stdout.childEnd, p.stderr.childEnd) }

func (p *pipes) close() {
	p.closeChildEnds()
	closeFiles(p.feed, p.stdout.ourEnd, p.stderr.ourEnd)
}

func closeFiles(files ...*os.File) {
	for _, file := range files {
		file.Close()
	}
}

// capture holds one output in chunks, so that a large one is copied once and not at each growth.
type capture struct {
	ourEnd, childEnd *os.File
	chunks           [][]byte
	size             int
	closed           chan struct{}
}

func (c *capture) collect(heard chan<- struct{}, stop func(error)) {
	defer close(c.closed)
	const firstChunk, largestChunk = 1 << 10, 1 << 20
	chunk := make([]byte, 0, firstChunk)
	for {
		n, err := c.ourEnd.Read(chunk[len(chunk):cap(chunk)])
		chunk, c.size = chunk[:len(chunk)+n], c.size+n
		switch {
		case c.size > MaxOutput:
			stop(ErrTooMuchOutput)
			return
		case err != nil:
			c.chunks = append(c.chunks, chunk)
			return
		case len(chunk) == cap(chunk):
			c.chunks = append(c.chunks, chunk)
			chunk = make([]byte, 0, min(4*cap(chunk), largestChunk))
		}
		select {
		case heard <- struct{}{}:
		default:
		}
	}
}

// text ends the capture and returns what it holds.
func (c *capture) text() string {
	c.ourEnd.Close()
	<-c.closed
	var text strings.Builder
	text.Grow(c.size)
	for _, chunk := range c.chunks {
		text.Write(chunk)
	}
	c.chunks = nil
	return text.String()
}
