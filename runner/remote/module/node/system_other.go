//go:build !linux

package node

import (
	"errors"
	"time"
)

func killProcess(int, time.Duration) error { return errors.ErrUnsupported }

func detachMount(string) error { return errors.ErrUnsupported }

func clearImmutableFlags(string) error { return errors.ErrUnsupported }

func exchangeNetlink(int, ...netlinkMessage) ([]netlinkMessage, error) {
	return nil, errors.ErrUnsupported
}

func readLegacyTable(uint8, string) ([]byte, error) { return nil, errors.ErrUnsupported }
