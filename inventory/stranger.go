package inventory

// HostOrStranger is Host for delegate_to, which may name any machine. One that the inventory lacks is in no group,
// and has the variables of the group all.
func (inv *Inventory) HostOrStranger(name string) *Host {
	if host := inv.Host(name); host != nil {
		return host
	}
	return &Host{Name: name, inventory: inv}
}
