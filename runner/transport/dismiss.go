package transport

import (
	"slices"

	"nozzle/runner/spec"
	"nozzle/runner/wire"
)

// machine identifies a host across the inventory names and login users that lead to it.
type machine struct {
	address string
	port    int
}

func (t Target) identifyMachine() machine { return machine{t.address(), t.Port} }

// fileModules change files only, and are frequent between tasks that run as another user.
var fileModules = []string{
	"nozzle.internal.copy", "ansible.builtin.file", "ansible.builtin.lineinfile", "ansible.builtin.blockinfile", "ansible.builtin.replace",
}

// canChangeAccounts reports whether a call may run userdel or usermod, itself or through a script or a package.
func canChangeAccounts(call wire.Call) bool {
	declaration := spec.Find(call.Module)
	return declaration == nil || !declaration.ReadOnly && !slices.Contains(fileModules, declaration.Name)
}

// registerUnprivileged records an agent that has become a user other than root.
func (p *Pool) registerUnprivileged(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := s.host.target.identifyMachine()
	p.unprivileged[key] = append(slices.DeleteFunc(p.unprivileged[key], (*session).isGone), s)
}

// dismissOtherUsers ends the machine's idle agents that have become another unprivileged user, and waits for their
// processes to exit: userdel and usermod refuse a user who has a process. That user's next task starts a new agent.
func (c *Conn) dismissOtherUsers() {
	c.pool.mu.Lock()
	sessions := slices.Clone(c.pool.unprivileged[c.target.identifyMachine()])
	c.pool.mu.Unlock()
	endSessions(c.pool.ctx, sessions, func(s *session) bool {
		if s.become.User == c.become.User || s.isGone() {
			return false
		}
		s.dismissed.Store(true)
		return s.link.CloseIfIdle(errPoolClosed)
	})
}
