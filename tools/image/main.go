// Image builds lastout's container image from its static binary, with no base
// image and no container engine. The same binary always gives the same bytes.
//
//	image -o FILE NAME ARCH=BINARY    writes an archive for "ctr images import"
//	image -push NAME ARCH=BINARY...   sends one image for all to a registry
//
// VERSION and SOURCE_DATE_EPOCH label and date the image.
package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

func main() {
	output := flag.String("o", "", "write the image to this archive")
	push := flag.Bool("push", false, "push the image, with the credentials of docker or podman login")
	flag.Parse()
	if err := run(*output, *push, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(output string, push bool, args []string) error {
	if push == (output != "") || len(args) < 2 || !push && len(args) > 2 {
		return errors.New("usage: image -o FILE NAME ARCH=BINARY, or image -push NAME ARCH=BINARY [ARCH=BINARY]")
	}
	var options []name.Option
	if push {
		options = append(options, name.StrictValidation) // never guess a registry
	}
	tag, err := name.NewTag(args[0], options...)
	if err != nil {
		return fmt.Errorf("%w; write the name as REGISTRY/REPOSITORY:TAG", err)
	}
	seconds, _ := strconv.ParseInt(os.Getenv("SOURCE_DATE_EPOCH"), 10, 64) // unset is 1970
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, arg := range args[1:] {
		arch, binary, _ := strings.Cut(arg, "=")
		image, err := build(arch, binary, os.Getenv("VERSION"), time.Unix(seconds, 0).UTC())
		if err != nil {
			return fmt.Errorf("%s: %w", arg, err)
		}
		if !push {
			return tarball.WriteToFile(output, tag, image)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}},
		})
	}
	return remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain))
}

func build(arch, binary, version string, date time.Time) (v1.Image, error) {
	program, err := os.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	var files bytes.Buffer
	w := tar.NewWriter(&files)
	for _, header := range []tar.Header{{Name: "usr/"}, {Name: "usr/bin/"}, {Name: "usr/bin/lastout", Size: int64(len(program))}} {
		header.Mode, header.ModTime = 0o755, date
		if err := w.WriteHeader(&header); err != nil {
			return nil, err
		}
	}
	_, err = w.Write(program)
	if err := errors.Join(err, w.Close()); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(files.Bytes())), nil
	}, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, Created: v1.Time{Time: date}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/usr/bin/lastout"}, Env: []string{"PATH=/usr/bin"},
			Labels: map[string]string{"org.opencontainers.image.title": "lastout", "org.opencontainers.image.version": version},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.Append(image, mutate.Addendum{Layer: layer, History: v1.History{Created: v1.Time{Time: date}}})
}
