package vars

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"nozzle/runner/compat"
	"nozzle/runner/config"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// addressStamp is the one key that is added to Ansible's format, which otherwise both programs read and write.
const addressStamp = "_nozzle_address"

// factCache is Ansible's jsonfile cache: a file a host. Kubespray keeps it in /tmp, where any user can plant a file
// and every inventory with the same host names shares it, so a file is believed only if it is ours and about this host.
type factCache struct {
	dir, prefix string
	lifetime    time.Duration
	readsTagged bool
}

func openFactCache(c *config.Config) (*factCache, error) {
	switch strings.TrimPrefix(c.FactCaching, "ansible.builtin.") {
	case "", "memory":
		return nil, nil
	case "jsonfile":
		if c.FactCachingConnection == "" {
			return nil, errors.New("the jsonfile fact cache needs a folder in fact_caching_connection")
		}
		return &factCache{
			dir: c.FactCachingConnection, prefix: c.FactCachingPrefix, lifetime: time.Duration(c.FactCachingTimeout) * time.Second,
			readsTagged: c.Behaviour.Has(compat.TaggedFactCache),
		}, nil
	}
	return nil, source.Errorf(source.Position{File: c.File}, "the fact cache %q is not supported", c.FactCaching).
		Hintf("set fact_caching to jsonfile or memory")
}

func (c *factCache) path(host string) string {
	return filepath.Join(c.dir, c.prefix+strings.ReplaceAll(host, "/", "%2F"))
}

// read returns nil for a host that has no usable entry, with an error if the user should hear why.
func (c *factCache) read(host, address string) (*value.Dict, error) {
	path, parse := c.path(host), value.ParseJSON
	if taggedPath := c.path(taggedFilePrefix + host); c.readsTagged && isModifiedAfter(taggedPath, path) {
		path, parse = taggedPath, parseTaggedFacts
	}
	data, err := c.readFresh(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var parsed any
	if err == nil {
		parsed, err = parse(data)
	}
	cached, isDict := parsed.(*value.Dict)
	if err == nil && !isDict {
		err = errors.New("it holds no JSON object")
	}
	if err != nil {
		return nil, fmt.Errorf("ignoring the cached facts in %s: %w", path, err)
	}
	if stamp, stamped := cached.Get(addressStamp); stamped && stamp != address {
		return nil, nil
	}
	cached.Delete(addressStamp)
	return cached, nil
}

func (c *factCache) readFresh(path string) ([]byte, error) {
	// The checks are made on the open file, so it cannot be swapped after them; O_NONBLOCK keeps a FIFO from hanging us.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid():
		return nil, errors.New("it belongs to another user")
	case info.Mode()&0o002 != 0:
		return nil, errors.New("every user can write to it")
	case c.lifetime > 0 && time.Since(info.ModTime()) > c.lifetime:
		return nil, fs.ErrNotExist
	}
	return io.ReadAll(file)
}

// write stamps facts, which the caller gives up, and stores them.
func (c *factCache) write(host, address string, facts *value.Dict) error {
	facts.Set(addressStamp, address)
	text, err := value.JSON(facts, value.JSONStyle{Indent: 4, SortKeys: true})
	if err == nil {
		err = os.MkdirAll(c.dir, 0o700)
	}
	if err == nil {
		err = replacePrivately(c.path(host), text)
	}
	if err != nil {
		return fmt.Errorf("cannot cache the facts of %s: %w", host, err)
	}
	return nil
}

// replacePrivately does not sync: an entry lost in a power cut is gathered again, and a sync for each host is slow.
func replacePrivately(path, text string) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".nozzle-*")
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		os.Remove(file.Name())
	}
	return err
}

func (c *factCache) remove(host string) error {
	paths := []string{c.path(host)}
	if c.readsTagged {
		paths = append(paths, c.path(taggedFilePrefix+host))
	}
	for _, path := range paths {
		if err := syscall.Unlink(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot clear the cached facts in %s: %w", path, err)
		}
	}
	return nil
}
