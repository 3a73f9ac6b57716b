package jinja

import (
	"crypto/sha512"
	"math"
	"math/big"
	"math/bits"
	"math/rand/v2"

	"nozzle/runner/value"
)

const twisterSize, twisterShift = 624, 397

// Random draws the numbers that Python's random.Random draws from the same seed, by the MT19937 algorithm.
type Random struct {
	state *[twisterSize]uint32 // nil without a seed
	next  int
}

// NewRandom is random.Random(seed). A nil seed gives unpredictable numbers, and the caller must call Context.Impure.
func NewRandom(seed any) (random *Random, err error) {
	defer catch(&err)
	if seed == nil {
		return &Random{}, nil
	}
	key := seedKey(seed)
	s := new([twisterSize]uint32)
	s[0] = 19650218
	for i := 1; i < twisterSize; i++ {
		s[i] = 1812433253*(s[i-1]^s[i-1]>>30) + uint32(i)
	}
	i := 1
	mix := func(factor, addend uint32) {
		s[i] = (s[i] ^ (s[i-1]^s[i-1]>>30)*factor) + addend
		if i++; i == twisterSize {
			s[0], i = s[twisterSize-1], 1
		}
	}
	for k := range max(twisterSize, len(key)) {
		mix(1664525, key[k%len(key)]+uint32(k%len(key)))
	}
	for range twisterSize - 1 {
		mix(1566083941, -uint32(i))
	}
	s[0] = 1 << 31
	return &Random{state: s, next: twisterSize}, nil
}

// seedKey is the seed as an integer, in 32-bit words from the least significant.
func seedKey(seed any) []uint32 {
	if f, ok := seed.(float64); ok && f == math.Trunc(f) {
		seed = truncate(f)
	}
	number, ok := asBig(seed)
	if text, isText := seed.(string); isText {
		digest := sha512.Sum512([]byte(text))
		number = new(big.Int).SetBytes(append([]byte(text), digest[:]...))
	} else if !ok {
		failf("a seed must be a whole number or a string, not %s", value.TypeName(seed))
	}
	digits := number.Bytes()
	key := make([]uint32, max(1, (len(digits)+3)/4))
	for i := range digits {
		key[i/4] |= uint32(digits[len(digits)-1-i]) << (i % 4 * 8)
	}
	return key
}

func (r *Random) word() uint32 {
	s := r.state
	if s == nil {
		return rand.Uint32()
	}
	if r.next == twisterSize {
		for i := range s {
			y := s[i]&(1<<31) | s[(i+1)%twisterSize]&(1<<31-1)
			s[i] = s[(i+twisterShift)%twisterSize] ^ y>>1 ^ (y&1)*0x9908b0df
		}
		r.next = 0
	}
	y := s[r.next]
	r.next++
	y ^= y >> 11
	y ^= y << 7 & 0x9d2c5680
	y ^= y << 15 & 0xefc60000
	return y ^ y>>18
}

// Below draws a number from 0 to n-1. n must be positive.
func (r *Random) Below(n int) int {
	width := bits.Len(uint(n))
	for {
		var drawn uint64
		for shift := 0; shift < width; shift += 32 {
			drawn |= uint64(r.word()>>max(0, 32-(width-shift))) << shift
		}
		if drawn < uint64(n) {
			return int(drawn)
		}
	}
}

// Shuffle reorders items in place.
func (r *Random) Shuffle(items []any) {
	for i := len(items) - 1; i > 0; i-- {
		j := r.Below(i + 1)
		items[i], items[j] = items[j], items[i]
	}
}
