package packages

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	armorStart = "-----BEGIN PGP PUBLIC KEY BLOCK-----"
	armorEnd   = "-----END PGP PUBLIC KEY BLOCK-----"
)

var errNotKeys = errors.New("it is not an OpenPGP public key")

// publicKey is an OpenPGP certificate (RFC 9580): its packets, and the fingerprints of its key and then its subkeys.
// Nothing is verified here; that is done by apt and rpm.
type publicKey struct {
	packets      []byte
	fingerprints []string
}

// has reports whether id, from keyID, names the key or one of its subkeys.
func (k publicKey) has(id string) bool {
	return slices.ContainsFunc(k.fingerprints, func(fingerprint string) bool { return strings.HasSuffix(fingerprint, id) })
}

// keyID normalises a fingerprint, or the 8 or 16 digits that end one.
func keyID(text string) (id string, valid bool) {
	id = strings.TrimPrefix(strings.ToUpper(strings.Join(strings.Fields(text), "")), "0X")
	return id, (len(id) == 8 || len(id) >= 16) && strings.Trim(id, "0123456789ABCDEF") == ""
}

func isArmored(text string) bool { return strings.Contains(text, armorStart) }

func armor(packets []byte) string {
	text := []string{armorStart, ""}
	for line := range slices.Chunk(packets, 48) {
		text = append(text, base64.StdEncoding.EncodeToString(line))
	}
	// The standard has made the CRC-24 optional, but rpm still asks for it.
	crc := uint32(0xb704ce)
	for _, b := range packets {
		crc ^= uint32(b) << 16
		for range 8 {
			if crc <<= 1; crc&(1<<24) != 0 {
				crc ^= 0x1864cfb
			}
		}
	}
	checksum := "=" + base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, crc)[1:])
	return strings.Join(append(text, checksum, armorEnd, ""), "\n")
}

func dearmor(text string) (packets []byte, err error) {
	for _, block := range strings.Split(text, armorStart)[1:] {
		block, _, _ = strings.Cut(block, armorEnd)
		var encoded []byte
		for line := range strings.Lines(block) {
			// Headers have a colon, and the checksum starts with "=".
			if line = strings.TrimSpace(line); !strings.Contains(line, ":") && (len(line) != 5 || line[0] != '=') {
				encoded = append(encoded, line...)
			}
		}
		if packets, err = base64.StdEncoding.AppendDecode(packets, encoded); err != nil {
			return nil, errNotKeys
		}
	}
	return packets, nil
}

// parseKeys reads a keyring, armored or not.
func parseKeys(text string) (keys []publicKey, err error) {
	const primaryKey, subkey = 6, 14
	data := []byte(text)
	if isArmored(text) {
		if data, err = dearmor(text); err != nil {
			return nil, err
		}
	}
	for len(data) > 0 {
		tag, start, end := packetBounds(data)
		if end == 0 || keys == nil && tag != primaryKey {
			return nil, errNotKeys
		}
		if tag == primaryKey {
			keys = append(keys, publicKey{})
		}
		key := &keys[len(keys)-1]
		if tag == primaryKey || tag == subkey {
			key.fingerprints = append(key.fingerprints, fingerprint(data[start:end]))
		}
		key.packets, data = append(key.packets, data[:end]...), data[end:]
	}
	return keys, nil
}

// packetBounds finds the body of the first packet. Its end is 0 if the packet is faulty.
func packetBounds(data []byte) (tag byte, start, end int) {
	var header [6]byte
	copy(header[:], data)
	tag, size := header[0]&0x3f, 0
	switch first := int(header[1]); {
	case header[0]&0x80 == 0 || header[0]&0x43 == 3:
		return 0, 0, 0
	case header[0]&0x40 == 0:
		tag, start = tag>>2, 1+1<<(tag&3)
		for _, digit := range header[1:start] {
			size = size<<8 | int(digit)
		}
	case first < 192:
		start, size = 2, first
	case first < 224:
		start, size = 3, (first-192)<<8+int(header[2])+192
	case first == 255:
		start, size = 6, int(binary.BigEndian.Uint32(header[2:]))
	}
	if start+size > len(data) {
		return 0, 0, 0
	}
	return tag, start, start + size
}

func fingerprint(key []byte) string {
	if len(key) > 0 && key[0] == 6 {
		return fmt.Sprintf("%X", sha256.Sum256(append(binary.BigEndian.AppendUint32([]byte{0x9b}, uint32(len(key))), key...)))
	}
	return fmt.Sprintf("%X", sha1.Sum(append(binary.BigEndian.AppendUint16([]byte{0x99}, uint16(len(key))), key...)))
}
