//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"
)

// pullTakes is how long the test's registry needs for an image.
const pullTakes = 10 * time.Second

// registry serves the probe under new tags, on the node's loopback.
type registry struct {
	address string
	layer   string
	blobs   sync.Map // by digest
}

func (e env) newRegistry() *registry {
	listener, err := e.node.Listen("127.0.0.1:0")
	e.must(err)
	layer, err := e.node.Run("tar -xOf /opt/probe.tar layer.tar")
	e.must(err)
	r := &registry{address: listener.Addr().String(), layer: layer}
	server := &http.Server{Handler: r}
	go func() { _ = server.Serve(listener) }() // it ends with the test or the boot
	e.Cleanup(func() { _ = server.Close() })
	return r
}

// image names an image that the node does not have. The registry lacks those whose tag is "typo".
func (r *registry) image(tag string) string { return r.address + "/probe:" + tag }

// add stores a blob, and returns the fields that describe it.
func (r *registry) add(blob string) (digest, fields string) {
	digest = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(blob)))
	r.blobs.Store(digest, blob)
	return digest, fmt.Sprintf(`"digest":%q,"size":%d`, digest, len(blob))
}

func (r *registry) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	const media = "application/vnd.oci.image."
	name := path.Base(req.URL.Path)
	if !strings.HasPrefix(name, "sha256:") && name != "typo" && sleep(req.Context(), pullTakes) {
		layerDigest, layer := r.add(r.layer)
		_, config := r.add(fmt.Sprintf(`{"architecture":"amd64","os":"linux","config":{"Entrypoint":["/probe"],"Env":["IMAGE=%s"]},`+
			`"rootfs":{"type":"layers","diff_ids":[%q]}}`, r.image(name), layerDigest))
		name, _ = r.add(fmt.Sprintf(`{"schemaVersion":2,"mediaType":"%[1]smanifest.v1+json","config":{"mediaType":"%[1]sconfig.v1+json",%s},`+
			`"layers":[{"mediaType":"%[1]slayer.v1.tar",%[3]s}]}`, media, config, layer))
	}
	blob, ok := r.blobs.Load(name)
	if !ok {
		http.NotFound(w, req)
		return
	}
	w.Header().Set("Content-Type", media+"manifest.v1+json") // a client ignores it for other blobs
	w.Header().Set("Docker-Content-Digest", name)
	w.Header().Set("Content-Length", strconv.Itoa(len(blob.(string))))
	_, _ = w.Write([]byte(blob.(string)))
}
