package main

import (
	"archive/tar"
	"bytes"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// binary returns the argument for a binary whose content is its architecture.
func binary(t *testing.T, arch string) string {
	path := filepath.Join(t.TempDir(), "lastout")
	check(t, os.WriteFile(path, []byte(arch), 0o600))
	return arch + "=" + path
}

func wantImage(t *testing.T, image v1.Image, arch string) {
	t.Helper()
	config, err := image.ConfigFile()
	check(t, err)
	for files := tar.NewReader(mutate.Extract(image)); ; {
		header, err := files.Next()
		check(t, err)
		if "/"+header.Name == config.Config.Entrypoint[0] {
			content, err := io.ReadAll(files)
			check(t, err)
			if string(content) != arch || config.Architecture != arch || header.Mode != 0o755 {
				t.Errorf("%s: the image is for %s, and its entrypoint is %q with mode %o", arch, config.Architecture, content, header.Mode)
			}
			return
		}
	}
}

func TestArchive(t *testing.T) {
	var archives [][]byte
	for range 2 {
		path := filepath.Join(t.TempDir(), "image.tar")
		check(t, run(path, false, []string{"lastout:dev", binary(t, "arm64")}))
		image, err := tarball.ImageFromPath(path, nil)
		check(t, err)
		wantImage(t, image, "arm64")
		data, err := os.ReadFile(path)
		check(t, err)
		archives = append(archives, data)
	}
	if !bytes.Equal(archives[0], archives[1]) {
		t.Error("two builds differ")
	}
	if !bytes.Contains(archives[0], []byte(`"RepoTags":["lastout:dev"]`)) {
		t.Error("the archive does not name lastout:dev")
	}
}

func TestPush(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	target := strings.TrimPrefix(server.URL, "http://") + "/lastout"
	if err := run("", true, []string{target, binary(t, "amd64")}); err == nil {
		t.Error("a name without a tag was accepted")
	}
	check(t, run("", true, []string{target + ":1", binary(t, "amd64"), binary(t, "arm64")}))
	tag, err := name.NewTag(target + ":1")
	check(t, err)
	for _, arch := range []string{"amd64", "arm64"} {
		image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
		check(t, err)
		wantImage(t, image, arch)
	}
}
