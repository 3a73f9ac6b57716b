package wire

import (
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"time"

	"nozzle/runner/compat"
	"nozzle/runner/value"
)

// Kind says what a message is. A stream's first message says what the stream is for.
type Kind byte

// What the controller sends.
const (
	// KindCall holds a Call. A batch is a stream of them.
	KindCall Kind = iota + 1
	// KindPayload holds the token of a KindWantPayload or KindWantChecksum; the rest of the stream is what was wanted.
	KindPayload
	// KindDial holds a network and an address. After its result, the stream is the connection.
	KindDial
	// KindRaw holds a command line, and how to run it.
	KindRaw
)

// What the agent sends.
const (
	// KindResult holds the result of the oldest unanswered request.
	KindResult Kind = iota + 16
	// KindOutput holds bytes for the running call's Output.
	KindOutput
	// KindWantPayload asks for the running call's Payload, and holds a token.
	KindWantPayload
	// KindWantChecksum asks in the same way for that Payload's Checksum.
	KindWantChecksum
	// KindTransaction holds the program's name when the running call starts a package transaction, and "" when that ends.
	KindTransaction
	// KindStale replaces a result. The agent has not run that request, and runs no later one, because a new login would
	// differ from the one that started it.
	KindStale
)

// InlinePayload is the size up to which a payload travels inside its call.
const InlinePayload = 128 << 10

const messageHeader = 5

func beginMessage(out []byte, kind Kind) (e encoder, start int) {
	return encoder{out: append(out, byte(kind), 0, 0, 0, 0)}, len(out)
}

// endMessage fills in the length. After an error it returns the buffer as it was before the message.
func (e *encoder) endMessage(start int) ([]byte, error) {
	size := len(e.out) - start - messageHeader
	if size > MaxMessage {
		e.err = errTooLong
	}
	if e.err != nil {
		return e.out[:start], e.err
	}
	binary.BigEndian.PutUint32(e.out[start+1:], uint32(size))
	return e.out, nil
}

// WriteBytes writes a message that holds bytes.
func WriteBytes(w io.Writer, kind Kind, body []byte) error {
	if len(body) > MaxMessage {
		return errTooLong
	}
	_, err := w.Write(binary.BigEndian.AppendUint32([]byte{byte(kind)}, uint32(len(body))))
	if err == nil {
		_, err = w.Write(body)
	}
	return err
}

// EncodeDict makes a message that holds a dict.
func EncodeDict(kind Kind, dict *value.Dict) ([]byte, error) {
	// Command output is the one large thing that results hold; room for it spares the copies of growing.
	room := 256 + len(value.Field[string](dict, "stdout")) + len(value.Field[string](dict, "stderr"))
	e, start := beginMessage(make([]byte, 0, room), kind)
	e.value(dict, 0)
	return e.endMessage(start)
}

// DecodeDict reads the body of a message made by EncodeDict.
func DecodeDict(body string) (*value.Dict, error) {
	d := newDecoder(body)
	dict := d.dict()
	return dict, d.finish()
}

// ReadMessage reads the next message. The error is io.EOF only between messages.
func ReadMessage(r io.Reader) (kind Kind, body string, err error) {
	kind, size, err := ReadHeader(r)
	if err == nil {
		body, err = ReadBody(r, size)
	}
	return kind, body, err
}

// ReadHeader reads what comes before a message's body.
func ReadHeader(r io.Reader) (kind Kind, size int, err error) {
	var header [messageHeader]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return 0, 0, err
	}
	if size = int(binary.BigEndian.Uint32(header[1:])); size > MaxMessage {
		return 0, 0, errTooLong
	}
	return Kind(header[0]), size, nil
}

// ReadBody reads the body that a header announced.
func ReadBody(r io.Reader, size int) (string, error) {
	var body strings.Builder
	body.Grow(size)
	_, err := io.CopyN(&body, r, int64(size))
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return body.String(), err
}

// How a call's payload travels.
const (
	payloadNone byte = iota
	payloadInline
	payloadOnRequest
)

// AppendCall appends a KindCall message to out.
func AppendCall(out []byte, call Call) ([]byte, error) {
	e, start := beginMessage(out, KindCall)
	e.string(call.Module)
	e.value(call.Args, 0)
	e.bool(call.Check)
	e.bool(call.Diff)
	e.int(int(call.Behaviour))
	e.int(len(call.Env))
	for _, entry := range call.Env {
		e.string(entry)
	}
	e.string(call.Dir)
	e.int(int(call.Timeout))
	e.int(int(call.Async))
	e.bool(call.Detach)
	e.bool(call.Output != nil)
	if call.Payload == nil {
		e.tag(payloadNone)
	} else if content, ok := call.Payload.small(); ok {
		e.tag(payloadInline)
		e.string(content)
	} else {
		e.tag(payloadOnRequest)
		e.int(int(call.Payload.Size))
	}
	return e.endMessage(start)
}

// small reads a payload that fits inside a call. One that cannot be read is left for the module to ask for, so that
// the error belongs to its call.
func (p *Payload) small() (content string, ok bool) {
	if p.Size > InlinePayload {
		return "", false
	}
	file, err := p.Open()
	if err != nil {
		return "", false
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, InlinePayload+1))
	return string(data), err == nil && len(data) <= InlinePayload
}

// DecodeCall reads the body of a KindCall message. If the call has an Output it becomes output, and if it has a payload
// that did not come along, request asks for it.
func DecodeCall(body string, output io.Writer, request func(Kind) (io.ReadCloser, error)) (Call, error) {
	d := newDecoder(body)
	call := Call{Module: d.string(), Args: d.dict(), Check: d.bool(), Diff: d.bool(), Behaviour: compat.Behaviour(d.int())}
	for range d.count() {
		call.Env = append(call.Env, d.string())
	}
	call.Dir, call.Timeout, call.Async, call.Detach = d.string(), time.Duration(d.int()), time.Duration(d.int()), d.bool()
	if d.bool() {
		call.Output = output
	}
	switch d.tag() {
	case payloadInline:
		content := d.string()
		call.Payload = &Payload{Size: int64(len(content)), Open: func() (io.ReadCloser, error) {
			return io.NopCloser(strings.NewReader(content)), nil
		}}
	case payloadOnRequest:
		call.Payload = &Payload{
			Size: int64(d.int()),
			Open: func() (io.ReadCloser, error) { return request(KindWantPayload) },
			Checksum: func() (string, error) {
				answer, err := request(KindWantChecksum)
				if err != nil {
					return "", err
				}
				defer answer.Close()
				sum, err := io.ReadAll(answer)
				return string(sum), err
			},
		}
	}
	return call, d.finish()
}
