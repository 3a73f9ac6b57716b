//go:build !linux

package sshclient

import "net"

func acknowledgeNow(net.Conn) {}
