package node

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// protobuf is an encoded Protocol Buffers message, or the encoded value of a field.
type protobuf []byte

const (
	wireVarint          = 0
	wireFixed64         = 1
	wireLengthDelimited = 2
	wireFixed32         = 5
)

func (m protobuf) appendString(field uint64, text string) protobuf {
	return append(binary.AppendUvarint(binary.AppendUvarint(m, field<<3|wireLengthDelimited), uint64(len(text))), text...)
}

func (m protobuf) appendVarint(field, number uint64) protobuf {
	return binary.AppendUvarint(binary.AppendUvarint(m, field<<3|wireVarint), number)
}

// listValues returns the values of a repeated field, up to the first malformed byte.
func (m protobuf) listValues(field uint64) (values []protobuf) {
	for len(m) > 0 {
		tag, tagSize := binary.Uvarint(m)
		if tagSize <= 0 {
			break
		}
		m = m[tagSize:]
		var valueSize uint64
		switch varint, varintSize := binary.Uvarint(m); {
		case tag&7 == wireFixed64:
			valueSize = 8
		case tag&7 == wireFixed32:
			valueSize = 4
		case tag&7 == wireVarint && varintSize > 0:
			valueSize = uint64(varintSize)
		case tag&7 == wireLengthDelimited && varintSize > 0:
			valueSize, m = varint, m[varintSize:]
		default:
			return values
		}
		if valueSize > uint64(len(m)) {
			break
		}
		if tag>>3 == field {
			values = append(values, m[:valueSize])
		}
		m = m[valueSize:]
	}
	return values
}

// getField follows a path of field numbers through nested messages. It returns nil for an absent field.
func (m protobuf) getField(path ...uint64) protobuf {
	for _, field := range path {
		values := m.listValues(field)
		if values == nil {
			return nil
		}
		m = values[len(values)-1]
	}
	return m
}

// getVarint is getField for an integer or enum field. It returns 0 for an absent field.
func (m protobuf) getVarint(path ...uint64) uint64 {
	number, _ := binary.Uvarint(m.getField(path...))
	return number
}

// gRPC status codes.
const (
	grpcNotFound      = 5
	grpcUnimplemented = 12
	grpcUnavailable   = 14
)

// grpcError is a gRPC status other than OK. Its fields match the JSON error of etcd's gateway.
type grpcError struct {
	Code    int
	Message string
}

func (e *grpcError) Error() string { return fmt.Sprintf("%s (gRPC status %d)", e.Message, e.Code) }

func hasGRPCCode(err error, code int) bool {
	status, found := errors.AsType[*grpcError](err)
	return found && status.Code == code
}
