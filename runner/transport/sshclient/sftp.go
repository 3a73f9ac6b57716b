package sshclient

import (
	"cmp"
	"io"
	"os"

	"github.com/pkg/sftp"
)

// Overwrite fills a file that exists, as the login user, over SFTP. It fails where the server has no such subsystem,
// or allows no further session.
func (c *Client) Overwrite(path string, content io.Reader) error {
	session, err := c.ssh.NewSession()
	if err != nil {
		return err
	}
	defer session.Close()
	requests, err := session.StdinPipe()
	replies, fault := session.StdoutPipe()
	if err = cmp.Or(err, fault, session.RequestSubsystem("sftp")); err != nil {
		return err
	}
	client, err := sftp.NewClientPipe(replies, requests)
	if err != nil {
		return err
	}
	file, err := client.OpenFile(path, os.O_WRONLY|os.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = file.ReadFromWithConcurrency(content, 0)
	return cmp.Or(err, file.Close())
}
