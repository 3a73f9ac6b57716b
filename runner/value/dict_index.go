package value

import (
	"hash/maphash"
	"math/bits"
)

// index is a hash table of positions in a dict's entries, with linear probing. Unlike a Go map it holds no keys and no
// pointers, so it is small, is copied in one move, and gives the garbage collector nothing to scan. Its length is a
// power of two, and at least a quarter of it is free.
type index []slot

// slot is free if number, which counts entries from 1, is 0.
type slot struct{ hash, number uint32 }

// hashSeed differs in each process, so that no input can be made to collide.
var hashSeed = maphash.MakeSeed()

func hashName(name string) uint32 { return uint32(maphash.String(hashSeed, name)) }

func hashOf(key any) uint32 {
	if name, ok := key.(string); ok {
		return hashName(name)
	}
	return uint32(maphash.Comparable(hashSeed, HashKey(key)))
}

func newIndex(entries int) index { return make(index, 1<<bits.Len(uint(entries+entries/3))) }

func (x index) mask() uint32 { return uint32(len(x) - 1) }

// find returns the position of the entry with this hash that matches, or -1.
func (x index) find(hash uint32, matches func(position int) bool) int {
	for i := hash & x.mask(); x[i].number != 0; i = (i + 1) & x.mask() {
		if x[i].hash == hash && matches(int(x[i].number-1)) {
			return int(x[i].number - 1)
		}
	}
	return -1
}

// add records the dict's last entry, and returns the index to use from then on.
func (x index) add(hash uint32, position int) index {
	if position >= len(x)/4*3 {
		larger := make(index, 2*len(x))
		for _, s := range x {
			if s.number != 0 {
				larger.place(s)
			}
		}
		x = larger
	}
	x.place(slot{hash, uint32(position + 1)})
	return x
}

func (x index) place(s slot) {
	i := s.hash & x.mask()
	for x[i].number != 0 {
		i = (i + 1) & x.mask()
	}
	x[i] = s
}

// remove forgets one of count entries, and moves those after it down by one.
func (x index) remove(hash uint32, position, count int) {
	number, i := uint32(position+1), hash&x.mask()
	for x[i].number != number {
		i = (i + 1) & x.mask()
	}
	x[i] = slot{}
	// A search ends at a free slot, so what follows the new gap is placed again.
	for i = (i + 1) & x.mask(); x[i].number != 0; i = (i + 1) & x.mask() {
		s := x[i]
		x[i] = slot{}
		x.place(s)
	}
	if position == count-1 {
		return
	}
	for i := range x {
		if x[i].number > number {
			x[i].number--
		}
	}
}
