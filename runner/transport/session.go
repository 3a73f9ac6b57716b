package transport

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"nozzle/runner/transport/sshclient"
	"nozzle/runner/wire"
)

// The pause between attempts to find an agent again grows from the first to the second.
const firstReconnectPause, lastReconnectPause = 100 * time.Millisecond, 2 * time.Second

var errAgentGone = errors.New("its agent is gone, as after a reboot")

// session is one agent's life, over however many pipes it takes.
type session struct {
	host   *host
	become Become
	id     string
	link   *wire.Link
	// gone is closed when the last pipe has ended.
	gone chan struct{}
	// dismissed makes that wait for the agent's process to end too.
	dismissed atomic.Bool
	// retired is set when the agent has reported that it is stale.
	retired atomic.Bool
	// hasStaleLogin says that the login configuration changed between the connection's login and the agent's start.
	hasStaleLogin atomic.Bool
}

func startSession(h *host, become Become) (*session, error) {
	s := &session{host: h, become: become, link: wire.NewLink(nil), gone: make(chan struct{})}
	for attempt := 1; ; attempt++ {
		s.id = rand.Text()
		d, err := s.openPipe(h.ctx, "serve")
		if err == nil {
			go s.supervise(d)
			return s, nil
		}
		// No call has been sent yet, so a connection that breaks now can simply be made again.
		if !errors.Is(err, sshclient.ErrLost) || attempt == maxStarts {
			return nil, err
		}
	}
}

// maxStarts is how often an agent is started, if the connection keeps breaking meanwhile.
const maxStarts = 3

func (s *session) ended() bool {
	select {
	case <-s.link.Done():
		return true
	default:
		return false
	}
}

func (s *session) isGone() bool {
	select {
	case <-s.gone:
		return true
	default:
		return false
	}
}

// openPipe starts the agent ("serve") or a relay to it ("attach"), uploading the program if the host lacks it.
func (s *session) openPipe(ctx context.Context, mode string) (*dialogue, error) {
	h := s.host
	script, err := startScript(mode, s.id, h.pool.options.Lease)
	if err != nil {
		return nil, err
	}
	terminal := sshclient.NoTerminal
	if s.become.wantsTerminal() || s.become != (Become{}) && h.needsTerminal.Load() {
		terminal = sshclient.RawTerminal
	}
	d, err := h.converse(ctx, s.become, script, terminal, mode == "serve")
	if errors.Is(err, errNeedsTerminal) && terminal == sshclient.NoTerminal {
		h.trace("%v", err)
		h.needsTerminal.Store(true)
		return s.openPipe(ctx, mode)
	} else if err != nil {
		return nil, err
	}
	if err := s.awaitReady(d); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (s *session) awaitReady(d *dialogue) error {
	var sent *upload
	for {
		words, err := d.next()
		_, lost := errors.AsType[*UnreachableError](err)
		switch {
		case err != nil && sent != nil && sent.own && !lost:
			return fmt.Errorf("%w; this build of nozzle sends itself, and `make install` builds one whose agents run on any Linux", err)
		case err != nil:
			return err
		case words[0] == wire.Ready:
			if changeAge, err := time.ParseDuration(words[len(words)-1]); err == nil {
				s.hasStaleLogin.Store(s.host.loggedInBefore(time.Now().Add(-changeAge)))
			}
			return nil
		case words[0] == wire.Gone:
			return errAgentGone
		case words[0] == wire.Need && len(words) == 5:
			if sent, err = s.deliver(d, words[1], words[2], words[3], words[4]); err != nil {
				return err
			}
		case words[0] == wire.More && sent != nil && sent.unsent > 0:
			sent.sendPiece(d.Stdin, d.RoundTrip)
		default:
			return fmt.Errorf("the agent could not be started: the host said %q", words)
		}
	}
}

// deliver answers the start script, whose process id is pid. A file that needs no unpacking and is the login user's is
// written in place over SFTP. Anything else streams through the script, so that root never runs what the login user
// could have changed; and so does that file, if SFTP fails.
func (s *session) deliver(d *dialogue, system, machine, unpack, pid string) (*upload, error) {
	u, err := uploadFor(system, machine, unpack)
	if err != nil {
		return nil, err
	}
	if client := s.host.clientBesides(nil); client != nil && s.become == (Become{}) && u.unpack == "cat" {
		// The script has checked its working directory, which by this name cannot be swapped.
		err := client.Overwrite(fmt.Sprintf("/proc/%s/cwd/new.%[1]s", pid), u.content)
		if err == nil {
			s.host.trace("sent the agent over SFTP (%d bytes)", u.size)
			fmt.Fprintf(d.Stdin, "sftp %d\n", u.size)
			return u, nil
		}
		s.host.trace("no SFTP: %v", err)
		if u, err = uploadFor(system, machine, unpack); err != nil {
			return nil, err
		}
	}
	s.host.trace("sending the agent (%d bytes)", u.unsent)
	fmt.Fprintln(d.Stdin, u.unpack, u.size)
	u.sendPiece(d.Stdin, d.RoundTrip)
	return u, nil
}

// supervise carries the link, and when a pipe breaks under running calls, finds the agent again or fails them.
func (s *session) supervise(d *dialogue) {
	defer close(s.gone)
	go s.renewLease()
	for {
		s.host.trace("the agent is ready")
		err := s.link.Serve(d.stdout, d.Stdin)
		if s.link.CloseIfIdle(err) {
			if s.dismissed.Load() || s.retired.Load() {
				d.exit()
			}
			d.close()
			return
		}
		exit := d.exit()
		d.close()
		var crash error
		if exit.Known {
			crash = fmt.Errorf("the agent ended unexpectedly (%s); the task may have been partly done", d.describe(exit))
		}
		if s.host.target.Local {
			s.link.Close(cmp.Or(crash, err))
			return
		}
		if !exit.Known {
			s.host.notice("lost the connection to %s; reconnecting", s.host.target.Name)
		}
		if d, err = s.reattach(); errors.Is(err, errAgentGone) && crash != nil {
			s.link.Close(crash)
			return
		} else if err != nil {
			s.link.Close(&UnreachableError{fmt.Errorf("lost the connection to the host, so the task may or may not have been done: %w", err)})
			return
		}
		s.host.notice("reconnected to %s", s.host.target.Name)
	}
}

// reattach tries for as long as the agent would wait.
func (s *session) reattach() (*dialogue, error) {
	h := s.host
	defer h.announceWait("reconnecting")()
	// The pipe lives on in this context, so it ends only if the search fails.
	ctx, giveUp := context.WithCancelCause(h.ctx)
	deadline := time.AfterFunc(h.pool.options.Lease-s.link.Silence(), func() {
		giveUp(fmt.Errorf("it did not come back within %s", h.pool.options.Lease))
	})
	defer deadline.Stop()
	for pause := firstReconnectPause; ; pause = min(2*pause, lastReconnectPause) {
		d, err := s.openPipe(ctx, "attach")
		if err == nil {
			return d, nil
		}
		if _, lost := errors.AsType[*UnreachableError](err); !lost || isRefusal(err) {
			giveUp(err)
			return nil, err
		}
		if !sleep(ctx, pause) {
			return nil, fmt.Errorf("%w: %w", context.Cause(ctx), err)
		}
	}
}

// renewLease lets the agent hear from the controller, and gives up on one that is silent for long after its lease:
// it has been stopped, while its connection works.
func (s *session) renewLease() {
	lease := s.host.pool.options.Lease
	ticker := time.NewTicker(lease / 12)
	defer ticker.Stop()
	for {
		select {
		case <-s.link.Done():
			return
		case <-ticker.C:
		}
		if s.link.Silence() > 2*lease {
			s.link.Close(fmt.Errorf("the agent has not answered for %s; the task may have been partly done", 2*lease))
		}
		s.link.Ping()
	}
}
