package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
)

func echoLink() *Link {
	return NewLink(func(s *Stream) {
		go func() {
			_, _ = io.Copy(s, s)
			s.CloseWrite()
		}()
	})
}

func TestEveryByteArrivesOnceWherePipesBreak(t *testing.T) {
	controller, agent := NewLink(nil), echoLink()
	for _, l := range []*Link{controller, agent} {
		l.firstKept, l.received = math.MaxUint32-20, math.MaxUint32-20 // The numbers wrap during the test.
	}
	defer controller.Close(ErrQuit)
	defer agent.Close(ErrQuit)
	go func() {
		random := rand.New(rand.NewPCG(3, 4))
		for t.Context().Err() == nil {
			near, far := net.Pipe()
			limits := [2]int64{random.Int64N(1 << random.IntN(22)), random.Int64N(1 << random.IntN(22))}
			var ends sync.WaitGroup
			ends.Go(func() { _ = controller.Serve(io.LimitReader(near, limits[0]), near); near.Close() })
			ends.Go(func() { _ = agent.Serve(io.LimitReader(far, limits[1]), far); far.Close() })
			ends.Wait()
		}
	}()
	var streams sync.WaitGroup
	for i, size := range []int{0, 1, 1000, MaxFrame + 1, 2*window + 5} {
		streams.Go(func() {
			data := make([]byte, size)
			_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(data)
			s, _ := controller.Open(nil)
			go func() {
				_, _ = s.Write(data)
				s.CloseWrite()
			}()
			if back, err := io.ReadAll(s); err != nil || !bytes.Equal(back, data) {
				t.Errorf("sent %d bytes, got %d: %v", size, len(back), err)
			}
		})
	}
	streams.Wait()
}

func rawFrame(kind frameKind, number, ack, stream uint32, data []byte) []byte {
	out := []byte{byte(kind)}
	for _, field := range []uint32{number, ack, stream, uint32(len(data))} {
		out = binary.BigEndian.AppendUint32(out, field)
	}
	return append(out, data...)
}

func TestPeerThatBreaksTheRules(t *testing.T) {
	var flood []byte
	for i := range uint32(window/MaxFrame + 1) {
		flood = append(flood, rawFrame(frameData, i, 0, 1, make([]byte, MaxFrame))...)
	}
	for name, input := range map[string][]byte{
		"text":            []byte("You have new mail in /var/mail"),
		"opens a stream":  rawFrame(frameOpen, 0, 0, 9, nil),
		"skips a frame":   rawFrame(frameEnd, 1, 0, 1, nil),
		"false ack":       rawFrame(framePing, 0, 5, 0, nil),
		"huge frame":      rawFrame(frameData, 0, 0, 1, make([]byte, MaxFrame+1)),
		"past its window": flood,
	} {
		l := NewLink(nil)
		s, _ := l.Open(nil)
		_ = l.Serve(bytes.NewReader(input), io.Discard)
		if _, err := s.Write([]byte("x")); !errors.Is(err, ErrProtocol) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzLink(f *testing.F) {
	f.Add(bytes.Join([][]byte{
		rawFrame(frameOpen, 0, 0, 1, nil), rawFrame(frameData, 1, 0, 1, []byte("hi")), rawFrame(frameCredit, 2, 0, 1, []byte{0, 0, 0, 1}),
		rawFrame(framePing, 0, 0, 0, nil), rawFrame(frameEnd, 3, 0, 1, nil), rawFrame(frameAbort, 4, 0, 1, []byte("why")),
	}, nil))
	f.Fuzz(func(t *testing.T, input []byte) {
		l := echoLink()
		defer l.Close(ErrQuit)
		if l.Serve(bytes.NewReader(input), io.Discard) == nil {
			t.Fatal("the pipe ended without a cause")
		}
	})
}
