package kube

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/lastout/lastout/internal/rootfs"
)

// credentials say where the API server is and who this node is.
type credentials struct {
	kubeconfig, node string
	config           *rest.Config
	// digest changes when a certificate is rotated or the kubeconfig is edited.
	digest [sha256.Size]byte
}

// credentials reads the files that old was made from. It asks Locate again only if
// the server refuses the watch, so that an outage never changes the node's name.
func (c *Client) credentials(ctx context.Context, old *connection) (creds credentials, err error) {
	if last := c.Err(); old != nil && !apierrors.IsForbidden(last) && !apierrors.IsUnauthorized(last) {
		creds.kubeconfig, creds.node = old.kubeconfig, old.node
	} else if creds.kubeconfig, creds.node, err = c.opts.Locate(ctx); err != nil {
		return creds, fmt.Errorf("find the API credentials: %w", err)
	}
	if creds.node == "" {
		return creds, errors.New("this node's name is unknown; set nodeName")
	}
	var text []byte
	if creds.kubeconfig == "" {
		creds.config, err = rest.InClusterConfig()
	} else {
		creds.config, text, err = loadKubeconfig(c.opts.Root, creds.kubeconfig)
	}
	if err == nil {
		err = rest.LoadTLSFiles(creds.config)
	}
	if err != nil {
		return creds, fmt.Errorf("load the API credentials: %w", err)
	}
	creds.digest = sha256.Sum256(slices.Concat([]byte(creds.node), text, creds.config.CAData, creds.config.CertData, creds.config.KeyData))
	return creds, nil
}

func loadKubeconfig(root, path string) (*rest.Config, []byte, error) {
	text, err := os.ReadFile(inRoot(root, path))
	if err != nil {
		return nil, nil, err
	}
	file, err := clientcmd.Load(text)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, name := range clientcmd.GetConfigFileReferences(file) {
		if *name == "" {
			continue
		}
		if !filepath.IsAbs(*name) {
			*name = filepath.Join(filepath.Dir(path), *name)
		}
		*name = inRoot(root, *name)
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return config, text, nil
}

// inRoot returns where a host path is found under root. The kubelet's current
// certificate is an absolute symbolic link, which a plain join would follow out
// of root.
func inRoot(root, path string) string {
	if root == "" || root == "/" {
		return path
	}
	return rootfs.Root(root).Path(path)
}
