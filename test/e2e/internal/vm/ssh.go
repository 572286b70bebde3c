//go:build e2e

package vm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

// Quote makes text one word of a shell script.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// connect returns the one connection that all commands share, since a handshake is slow under emulation.
func (m *Machine) connect() (*ssh.Client, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ssh != nil {
		return m.ssh, nil
	}
	key, err := os.ReadFile(imageFile("key"))
	if err != nil {
		return nil, err
	}
	signer, err := ssh.ParsePrivateKey(key)
	if err != nil {
		return nil, err
	}
	conn, err := m.dial(context.Background(), "tcp", "127.0.0.1:2222")
	if err != nil {
		return nil, err
	}
	// QEMU accepts before the node has a network, and then retries ever more slowly.
	giveUp := time.AfterFunc(5*time.Second, func() { _ = conn.Close() })
	defer giveUp.Stop()
	client, channels, requests, err := ssh.NewClientConn(conn, NodeName, &ssh.ClientConfig{
		User: "root",
		Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)},
		// Only the node listens in the private namespace, so any key is its key. Once it has answered, it gets time.
		HostKeyCallback: func(string, net.Addr, ssh.PublicKey) error {
			giveUp.Reset(time.Minute)
			return nil
		},
	})
	if err != nil {
		return nil, err
	}
	m.ssh = ssh.NewClient(client, channels, requests)
	return m.ssh, nil
}

func (m *Machine) hangUp() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ssh != nil {
		_ = m.ssh.Close() // the node may have gone already
		m.ssh = nil
	}
}

// Run runs a shell script on the node as root, stopping at its first failure, and returns its standard output.
func (m *Machine) Run(script string) (string, error) { return m.run(script, nil) }

func (m *Machine) run(script string, stdin io.Reader) (string, error) {
	client, err := m.connect()
	if err != nil {
		return "", fmt.Errorf("connect to the node: %w", err)
	}
	defer time.AfterFunc(commandLimit, m.hangUp).Stop()
	session, err := client.NewSession()
	if err != nil {
		m.hangUp()
		return "", fmt.Errorf("connect to the node: %w", err)
	}
	defer func() { _ = session.Close() }() // reports EOF after a finished command
	var stdout, stderr strings.Builder
	session.Stdin, session.Stdout, session.Stderr = stdin, &stdout, &stderr
	if err = session.Run("set -e\n" + script); err != nil {
		err = fmt.Errorf("on the node: %s: %w: %s%s", script, err, &stdout, &stderr)
	}
	return stdout.String(), err
}

// Write replaces a file on the node, creating its directory.
func (m *Machine) Write(path string, content io.Reader, mode os.FileMode) error {
	_, err := m.run(fmt.Sprintf(`f=%s; mkdir -p "${f%%/*}"; new="${f%%/*}/.new.$$"; cat >"$new"; chmod %o "$new"; mv "$new" "$f"`,
		Quote(path), mode.Perm()), content)
	return err
}

// Push copies a file of this host to the node.
func (m *Machine) Push(local, remote string) error {
	info, err := os.Stat(local)
	if err != nil {
		return err
	}
	file, err := os.Open(local)
	if err != nil {
		return err
	}
	return errors.Join(m.Write(remote, file, info.Mode()), file.Close())
}

// Listen opens a port on the node itself, whose connections this process accepts. It lasts for one boot.
func (m *Machine) Listen(address string) (net.Listener, error) {
	client, err := m.connect()
	if err != nil {
		return nil, err
	}
	return client.Listen("tcp", address)
}
