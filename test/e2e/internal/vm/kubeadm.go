//go:build e2e

package vm

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// initLimit is how long kubeadm may take: the whole control plane starts under emulation.
const initLimit = 10 * time.Minute

// initCluster lets kubeadm make the node, with the control plane in static pods. The cluster takes the tests'
// certificate for its authority, and their tokens, so that they reach it as they reach the usual one.
func (m *Machine) initCluster() error {
	images, err := os.Open(filepath.Join(toolsDir(), "control-plane", "image.tar"))
	if err != nil {
		return err
	}
	_, err = m.run("ctr -n k8s.io images import -", images)
	err = errors.Join(err, images.Close(),
		m.Push(kubeTool("kubeadm"), "/usr/bin/kubeadm"),
		m.Push(imageFile("api.crt"), "/etc/kubernetes/pki/ca.crt"),
		m.Push(imageFile("api.key"), "/etc/kubernetes/pki/ca.key"),
		m.Push(imageFile("tokens"), "/etc/kubernetes/pki/tokens"))
	if err != nil {
		return err
	}
	// It runs as a unit, since it can outlast the limit on a command.
	if _, err := m.Run("systemd-run -q -u kubeadm -r bash /opt/kubeadm/init.sh"); err != nil {
		return err
	}
	err = poll(initLimit, "kubeadm init", func() error {
		time.Sleep(5 * time.Second) // asking takes the node's time
		state, err := m.Run("systemctl show -P SubState kubeadm")
		if strings.TrimSpace(state) == "running" {
			return errors.New("it still runs")
		}
		return err
	})
	_, failed := m.Run(`[ "$(systemctl show -P SubState kubeadm)" = exited ] || { journalctl -n 40 -u kubeadm; false; }`)
	return errors.Join(err, failed)
}
