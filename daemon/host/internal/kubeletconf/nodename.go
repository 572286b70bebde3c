package kubeletconf

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"path"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/lastout/lastout/internal/rootfs"
)

// NodeName returns the name that a kubelet with these flags registers.
func NodeName(root rootfs.Root, f Flags) string {
	name := strings.TrimSpace(f.HostnameOverride)
	if name == "" {
		name = certifiedName(clientCertificate(root, f.Kubeconfig))
	}
	for _, file := range []string{"/proc/sys/kernel/hostname", "/etc/hostname"} {
		text, _ := root.ReadFile(file) // the next source stands in
		name = cmp.Or(name, strings.TrimSpace(string(text)))
	}
	return strings.ToLower(name)
}

// clientCertificate returns the PEM of a kubeconfig's current user. There is
// none before the node has joined, or where it uses tokens.
func clientCertificate(root rootfs.Root, kubeconfig string) []byte {
	var config struct {
		Current  string `json:"current-context"`
		Contexts []struct {
			Name    string
			Context struct{ User string }
		}
		Users []struct {
			Name string
			User struct {
				File string `json:"client-certificate"`
				Data []byte `json:"client-certificate-data"`
			}
		}
	}
	if text, err := root.ReadFile(kubeconfig); err != nil || yaml.Unmarshal(text, &config) != nil {
		return nil
	}
	var current string
	for _, c := range config.Contexts {
		if c.Name == config.Current {
			current = c.Context.User
		}
	}
	for _, u := range config.Users {
		if u.Name != current {
			continue
		}
		if len(u.User.Data) > 0 {
			return u.User.Data
		}
		file := u.User.File
		if !path.IsAbs(file) {
			file = path.Join(path.Dir(kubeconfig), file)
		}
		text, _ := root.ReadFile(file) // unreadable is as good as absent
		return text
	}
	return nil
}

func certifiedName(text []byte) string {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			if name, ok := strings.CutPrefix(cert.Subject.CommonName, "system:node:"); ok {
				return name
			}
		}
	}
	return ""
}
