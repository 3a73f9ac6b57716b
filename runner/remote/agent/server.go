package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"nozzle/runner/remote/sys"
	"nozzle/runner/value"
	"nozzle/runner/wire"
)

// server answers the streams that the controller opens, each on its own goroutine.
type server struct {
	link    *wire.Link
	running sync.WaitGroup
	login   *loginState
	// wanted maps the token of each payload that was asked for to the channel that awaits its stream.
	wanted    sync.Map
	lastToken atomic.Int64
}

func newServer(login *loginState) *server {
	s := &server{login: login}
	s.link = wire.NewLink(func(stream *wire.Stream) {
		s.running.Go(func() {
			if err := s.answer(stream); err != nil {
				stream.Abort(err)
			}
		})
	})
	return s
}

func (s *server) servePipe(r io.Reader, w io.Writer) {
	line := wire.Marker + wire.Ready
	if s.login != nil {
		line += fmt.Sprint(" ", time.Since(s.login.changeTime).Milliseconds(), "ms")
	}
	if _, err := io.WriteString(w, line+"\n"); err == nil {
		_ = s.link.Serve(r, w) // A broken pipe is for the controller to mend, within the lease.
	}
}

// wait returns, with every command ended, once the controller has quit, the lease has run out or ctx has ended.
func (s *server) wait(ctx context.Context, lease time.Duration) (err error) {
	defer s.running.Wait()
	for err == nil {
		select {
		case <-s.link.Done():
			return nil
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-time.After(lease - s.link.Silence()):
			if s.link.Silence() >= lease {
				err = fmt.Errorf("no word from the controller for %s", lease)
			}
		}
	}
	s.link.Close(err)
	return err
}

func (s *server) answer(stream *wire.Stream) error {
	kind, body, err := wire.ReadMessage(stream)
	if err != nil {
		return err
	}
	switch kind {
	case wire.KindCall:
		return s.runBatch(stream, body)
	case wire.KindPayload:
		waiting, ok := s.wanted.LoadAndDelete(body)
		if !ok {
			return errors.New("the payload is no longer wanted")
		}
		waiting.(chan *wire.Stream) <- stream
		return nil
	}
	request, err := wire.DecodeDict(body)
	switch {
	case err != nil:
		return err
	case kind == wire.KindDial:
		return forward(stream, value.Field[string](request, "network"), value.Field[string](request, "address"))
	case kind == wire.KindRaw && s.login.isStale():
		return wire.WriteBytes(stream, wire.KindStale, nil)
	case kind == wire.KindRaw:
		out := &callWriter{stream: stream}
		result, err := Raw(stream.Context(), request, out.reportTransaction)
		if err != nil {
			return err
		}
		defer stream.Release()
		return out.finish(result)
	}
	return fmt.Errorf("unknown request %d", kind)
}

// runBatch decodes one call at a time, so that a long batch waits in the controller and not in the agent's memory.
// A call after the first starts only while the controller is present.
func (s *server) runBatch(stream *wire.Stream, body string) error {
	for checkLogin := true; ; {
		if checkLogin && s.login.isStale() {
			return wire.WriteBytes(stream, wire.KindStale, nil)
		}
		commandCount := sys.CountStartedCommands()
		out := &callWriter{stream: stream}
		call, err := wire.DecodeCall(body, out, func(kind wire.Kind) (io.ReadCloser, error) { return s.request(out, kind) })
		if err = cmp.Or(err, context.Cause(stream.Context())); err != nil {
			return err
		}
		call.OnTransaction = out.reportTransaction
		if err := out.finish(Execute(stream.Context(), call)); err != nil {
			return err
		}
		// A batch repeats one module. One that starts no command is too fast to pay for the check each time.
		checkLogin = sys.CountStartedCommands() != commandCount
		if _, body, err = wire.ReadMessage(stream); errors.Is(err, io.EOF) {
			stream.Release()
			return nil
		} else if err != nil {
			return err
		}
		if err := s.link.WaitForPeer(stream.Context()); err != nil {
			return err
		}
	}
}

func (s *server) request(out *callWriter, wanted wire.Kind) (io.ReadCloser, error) {
	token := strconv.FormatInt(s.lastToken.Add(1), 10)
	waiting := make(chan *wire.Stream, 1)
	s.wanted.Store(token, waiting)
	defer s.wanted.Delete(token)
	if err := out.send(wanted, []byte(token)); err != nil {
		return nil, err
	}
	select {
	case stream := <-waiting:
		return stream, nil
	case <-out.stream.Context().Done():
		return nil, context.Cause(out.stream.Context())
	}
}

// callWriter writes one call's messages. Once the result is out, an abandoned module cannot write into the next call.
type callWriter struct {
	mu       sync.Mutex
	stream   *wire.Stream
	finished bool
}

func (w *callWriter) send(kind wire.Kind, body []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.finished {
		return io.ErrClosedPipe
	}
	return wire.WriteBytes(w.stream, kind, body)
}

func (w *callWriter) reportTransaction(program string) {
	_ = w.send(wire.KindTransaction, []byte(program)) // The transaction goes on without a controller.
}

func (w *callWriter) Write(p []byte) (written int, err error) {
	for chunk := range slices.Chunk(p, wire.MaxFrame) {
		if err := w.send(wire.KindOutput, chunk); err != nil {
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}

// ReadFrom makes io.Copy fill whole frames.
func (w *callWriter) ReadFrom(r io.Reader) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, make([]byte, wire.MaxFrame))
}

func (w *callWriter) finish(result *value.Dict) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.finished = true
	return writeResult(w.stream, result)
}

func writeResult(stream *wire.Stream, result *value.Dict) error {
	message, err := wire.EncodeDict(wire.KindResult, result)
	if err != nil {
		return writeResult(stream, failure(fmt.Errorf("the result cannot be sent: %w", err)))
	}
	_, err = stream.Write(message)
	return err
}

// forward dials for the controller, and joins the connection to the stream.
func forward(stream *wire.Stream, network, address string) error {
	conn, err := sys.Resolver{Env: os.Environ()}.Dial(stream.Context(), network, address, 0)
	if err != nil {
		return err
	}
	context.AfterFunc(stream.Context(), func() { conn.Close() })
	if err := writeResult(stream, value.NewDict(0)); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(conn, stream)
		stream.Close()
	}()
	_, err = io.Copy(stream, conn)
	if err == nil {
		stream.CloseWrite()
	}
	return err
}
