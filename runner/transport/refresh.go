package transport

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"nozzle/runner/transport/sshclient"
)

// errStaleAgent says that an agent declined a request, because a new login would differ from the one that started it.
var errStaleAgent = errors.New("the host's login configuration keeps changing while the agent starts")

// replaceStaleAgent retires an agent, and starts its successor on a new connection. If a new login fails, as after the
// play has locked the account, the old connection stays in use, as Ansible's persistent one would.
func (h *host) replaceStaleAgent(ctx context.Context, stale *session) error {
	_, err := h.share(ctx, "replace "+stale.id, func() (any, error) {
		if !h.retireSession(stale) || h.target.Local {
			return nil, nil
		}
		h.trace("the login configuration has changed; logging in again")
		if err := h.logInAgain(stale.become); err != nil {
			h.trace("keeping the old connection: %v", err)
		}
		return nil, nil
	})
	return err
}

// retireSession gives an agent no further requests, and ends it when it is idle. It reports whether s was current.
func (h *host) retireSession(s *session) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s.retired.Swap(true) {
		return false
	}
	h.retiredSessions = append(slices.DeleteFunc(h.retiredSessions, (*session).isGone), s)
	s.link.CloseIfIdle(errPoolClosed)
	return true
}

// loggedInBefore reports whether the host has a connection that is older than changeTime. sshd fixes a connection's
// groups, limits and environment when it logs in.
func (h *host) loggedInBefore(changeTime time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.clients) > 0 && h.loginTime.Before(changeTime)
}

func (h *host) logInAgain(become Become) error {
	h.mu.Lock()
	oldClients := slices.Clone(h.clients)
	h.loginTime = time.Now()
	h.mu.Unlock()
	if err := h.dial(oldClients, false); err != nil {
		return err
	}
	client := h.clientBesides(oldClients)
	if client == nil {
		return sshclient.ErrLost
	}
	h.mu.Lock()
	h.clients = slices.Insert(slices.DeleteFunc(h.clients, func(other *sshclient.Client) bool { return other == client }), 0, client)
	h.mu.Unlock()
	if _, err := h.session(h.ctx, become); err != nil {
		h.retireClients(client)
		return fmt.Errorf("starting the agent: %w", err)
	}
	h.retireClients(oldClients...)
	return nil
}

// retireClients starts no further commands on the connections, and closes each when its last command has ended.
func (h *host) retireClients(clients ...*sshclient.Client) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.clients = slices.DeleteFunc(h.clients, func(client *sshclient.Client) bool { return slices.Contains(clients, client) })
	for _, client := range clients {
		client.CloseWhenIdle()
	}
}
