package value

// Append adds a key that the dict does not have, without starting a hash table. It suits records of a few dozen fixed
// fields that are made by the thousand, where the tables would take most of the memory.
func (d *Dict) Append(key, v any) {
	if d.index != nil {
		d.Set(key, v)
		return
	}
	d.entries = append(d.entries, entry{key, v})
}
