package node

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"syscall"
)

// The modules use netlink for ipsets, IPVS and nftables, because kube-proxy and the network plugins create those with the
// programs in their images, and the host need not have ipset, ipvsadm or nft. The constants are from Linux's UAPI headers.
const (
	netlinkNetfilter, netlinkGeneric = 12, 16

	netlinkFlagRequest, netlinkFlagAcknowledge, netlinkFlagDump = 0x1, 0x4, 0x300
	attributeFlagNested, attributeFlagBigEndian                 = 0x8000, 0x4000

	familyIPv4, familyIPv6 = 2, 10
)

// netlinkMessage is a message of nfnetlink or generic netlink.
type netlinkMessage struct {
	messageType, flags uint16
	// header is a struct nfgenmsg (family, version, resource ID) or a struct genlmsghdr (command, version).
	header     [4]byte
	attributes netlinkAttributes
}

// encodeRequest returns the message with its struct nlmsghdr.
func (m netlinkMessage) encodeRequest() []byte {
	const netlinkHeaderSize = 16
	data := make([]byte, netlinkHeaderSize)
	binary.NativeEndian.PutUint32(data, uint32(netlinkHeaderSize+len(m.header)+len(m.attributes)))
	binary.NativeEndian.PutUint16(data[4:], m.messageType)
	binary.NativeEndian.PutUint16(data[6:], m.flags|netlinkFlagRequest)
	return slices.Concat(data, m.header[:], m.attributes)
}

// dumpNetfilter returns the objects of a nfnetlink subsystem, or none if the kernel does not have that subsystem.
func dumpNetfilter(request netlinkMessage) ([]netlinkMessage, error) {
	request.flags = netlinkFlagDump
	replies, err := exchangeNetlink(netlinkNetfilter, request)
	if errors.Is(err, syscall.EPROTONOSUPPORT) || errors.Is(err, syscall.EINVAL) {
		return nil, nil
	}
	return replies, err
}

// netlinkAttributes is a sequence of type-length-value attributes, each aligned to 4 bytes.
type netlinkAttributes []byte

const attributeHeaderSize = 4

func alignAttributeSize(size int) int { return (size + 3) &^ 3 }

func (a netlinkAttributes) appendValue(attributeType uint16, value []byte) netlinkAttributes {
	a = binary.NativeEndian.AppendUint16(a, uint16(attributeHeaderSize+len(value)))
	a = binary.NativeEndian.AppendUint16(a, attributeType)
	return slices.Concat(a, value, make([]byte, alignAttributeSize(len(value))-len(value)))
}

func (a netlinkAttributes) appendString(attributeType uint16, text string) netlinkAttributes {
	return a.appendValue(attributeType, []byte(text+"\x00"))
}

// listValues returns the values of the attributes of a type, up to the first malformed attribute.
func (a netlinkAttributes) listValues(attributeType uint16) (values []netlinkAttributes) {
	for len(a) >= attributeHeaderSize {
		size := int(binary.NativeEndian.Uint16(a))
		if size < attributeHeaderSize || size > len(a) {
			break
		}
		if binary.NativeEndian.Uint16(a[2:])&^(attributeFlagNested|attributeFlagBigEndian) == attributeType {
			values = append(values, a[attributeHeaderSize:size])
		}
		a = a[min(alignAttributeSize(size), len(a)):]
	}
	return values
}

// getValue returns the value of the first attribute of a type, or nil.
func (a netlinkAttributes) getValue(attributeType uint16) netlinkAttributes {
	if values := a.listValues(attributeType); values != nil {
		return values[0]
	}
	return nil
}

func (a netlinkAttributes) getString(attributeType uint16) string {
	return decodeCString(a.getValue(attributeType))
}

// getUint16 returns 0 for an absent attribute.
func (a netlinkAttributes) getUint16(attributeType uint16, order binary.ByteOrder) uint16 {
	if value := a.getValue(attributeType); len(value) >= 2 {
		return order.Uint16(value)
	}
	return 0
}

func decodeCString(data []byte) string {
	text, _, _ := bytes.Cut(data, []byte{0})
	return string(text)
}
