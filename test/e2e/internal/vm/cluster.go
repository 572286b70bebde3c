//go:build e2e

package vm

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// ErrNotFound is the API server's answer for an object that does not exist.
var ErrNotFound = errors.New("not found")

func (m *Machine) startControlPlane() error {
	err := m.start("etcd", kubeTool("etcd"), "--data-dir", runFile("etcd"), "--listen-peer-urls", "http://127.0.0.1:2380",
		"--listen-client-urls", "http://127.0.0.1:2379", "--advertise-client-urls", "http://127.0.0.1:2379")
	if err != nil {
		return err
	}
	return m.StartAPI()
}

// StartAPI starts or thaws the API server and waits until it is ready. One that kubeadm put on the node is the kubelet's to start.
func (m *Machine) StartAPI() error {
	if m.options.Kubeadm {
		return nil
	}
	cert, key := imageFile("api.crt"), imageFile("api.key")
	if server := m.process("apiserver"); server.running() {
		return server.signal(syscall.SIGCONT)
	}
	err := m.start("apiserver", kubeTool("kube-apiserver"), "--etcd-servers", "http://127.0.0.1:2379",
		"--bind-address", "127.0.0.1", "--advertise-address", "10.0.2.2", "--endpoint-reconciler-type", "none",
		"--service-cluster-ip-range", "10.96.0.0/16", "--tls-cert-file", cert, "--tls-private-key-file", key,
		"--token-auth-file", imageFile("tokens"), "--service-account-key-file", cert,
		"--service-account-signing-key-file", key, "--service-account-issuer", "https://e2e.test",
		"--authorization-mode", "Node,RBAC", "--enable-admission-plugins", "NodeRestriction", "--allow-privileged",
		"--kubelet-preferred-address-types", "InternalIP")
	if err != nil {
		return err
	}
	if err := poll(bootLimit, "the API server", func() error { return m.API(http.MethodGet, "/readyz", nil, nil) }); err != nil {
		return err
	}
	client := []string{"--kubeconfig", imageFile("admin.conf"), "--leader-elect=false", "--secure-port=0"}
	return errors.Join(
		m.start("scheduler", kubeTool("kube-scheduler"), client...),
		m.start("controllers", kubeTool("kube-controller-manager"), append(client, "--root-ca-file", cert,
			"--service-account-private-key-file", key, "--kube-api-qps=200", "--kube-api-burst=400")...))
}

// StopAPI kills the API server, so that connections are refused. Its clients go too, or they would return slowly.
func (m *Machine) StopAPI() error {
	var errs []error
	for _, name := range []string{"apiserver", "controllers", "scheduler"} {
		p := m.process(name)
		errs = append(errs, p.signal(syscall.SIGKILL), p.wait(name+" to end", time.Minute))
	}
	return errors.Join(errs...)
}

// FreezeAPI makes the API server accept connections and never answer.
func (m *Machine) FreezeAPI() error { return m.process("apiserver").signal(syscall.SIGSTOP) }

// API sends one request as the cluster's administrator. The body and the result are JSON; either may be nil.
func (m *Machine) API(method, path string, body, result any) error {
	return m.APIAs("admin-token", method, path, body, result)
}

// APIAs is API with another identity's token.
func (m *Machine) APIAs(token, method, path string, body, result any) error {
	m.apiOnce.Do(func() {
		roots := x509.NewCertPool()
		cert, _ := os.ReadFile(imageFile("api.crt")) // without it every request fails and says why
		roots.AppendCertsFromPEM(cert)
		m.api = &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{
			DialContext: m.dial, TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: 16,
		}}
	})
	var data []byte
	var err error
	if body != nil {
		if data, err = json.Marshal(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequest(method, "https://127.0.0.1:6443"+path, bytes.NewReader(data))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/strategic-merge-patch+json")
	}
	response, err := m.api.Do(request)
	if err != nil {
		return err
	}
	data, err = io.ReadAll(response.Body)
	switch err = errors.Join(err, response.Body.Close()); {
	case err != nil:
		return err
	case response.StatusCode == http.StatusNotFound:
		return fmt.Errorf("%s %s: %w", method, path, ErrNotFound)
	case response.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, data)
	case result == nil:
		return nil
	}
	return json.Unmarshal(data, result)
}

// Ready returns nil if the node is Ready and untainted, as reported by a kubelet of the current boot.
func (m *Machine) Ready() error {
	bootID, err := m.Run("read -r id </proc/sys/kernel/random/boot_id; echo $id")
	if err != nil {
		return err
	}
	return m.readyIn(strings.TrimSpace(bootID))
}

func (m *Machine) readyIn(bootID string) error {
	var node corev1.Node
	if err := m.API(http.MethodGet, "/api/v1/nodes/"+NodeName, nil, &node); err != nil {
		return err
	}
	if node.Status.NodeInfo.BootID != bootID {
		return errors.New("the kubelet has not reported since boot")
	}
	if len(node.Spec.Taints) > 0 {
		return fmt.Errorf("the node has taints: %v", node.Spec.Taints)
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
			return nil
		}
	}
	return fmt.Errorf("the node is not Ready: %v", node.Status.Conditions)
}

// WaitReady waits until Ready would return nil.
func (m *Machine) WaitReady() error {
	bootID, err := m.Run("cat /proc/sys/kernel/random/boot_id")
	if err != nil {
		return err
	}
	return poll(bootLimit, "the node", func() error { return m.readyIn(strings.TrimSpace(bootID)) })
}

// Kubectl runs kubectl as the cluster's administrator.
func (m *Machine) Kubectl(args ...string) (string, error) {
	return m.Beside(kubeTool("kubectl"), append([]string{"--kubeconfig", imageFile("admin.conf"), "--cache-dir", runFile("kubectl")}, args...)...)
}

// Helm runs Helm as the cluster's administrator.
func (m *Machine) Helm(args ...string) (string, error) {
	return m.Beside(kubeTool("helm"), append([]string{"--kubeconfig", imageFile("admin.conf")}, args...)...)
}
