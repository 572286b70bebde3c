# VERSION and SOURCE_DATE_EPOCH come from git, so a commit always builds to the same bytes.
ifndef VERSION
VERSION := $(shell sh tools/version.sh)
endif
ifndef SOURCE_DATE_EPOCH
SOURCE_DATE_EPOCH := $(shell git log -1 --format=%ct 2>/dev/null || date +%s)
endif
export VERSION SOURCE_DATE_EPOCH

ARCHES := amd64 arm64
HOST_ARCH := $(shell go env GOHOSTARCH)
MAIN := ./cmd/lastout
BUILD := CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags '-s -w -X main.version=$(VERSION)'
NFPM := bin/tools/nfpm

.PHONY: build test demo bench e2e e2e-full deb packages clean remove-packages FORCE
.DELETE_ON_ERROR:
.SECONDARY:

build:
	$(BUILD) -o bin/lastout $(MAIN)

test:
	go test $(TESTFLAGS) ./...

demo:
	go run ./test/demo

bench:
	go test -run '^$$' -bench . -benchmem $(TESTFLAGS) ./...

e2e: deb
	go test -tags e2e -count=1 -v -timeout 40m $(TESTFLAGS) ./test/e2e/

e2e-full: deb
	LASTOUT_E2E_FULL=1 go test -tags e2e -count=1 -v -timeout 3h $(TESTFLAGS) ./test/e2e/

deb: dist/lastout_$(VERSION)_amd64.deb

packages: $(ARCHES:%=dist/lastout_$(VERSION)_%.deb) $(ARCHES:%=rpm-%)

clean:
	rm -rf bin dist

# dist holds one version, so that a glob finds the right file.
remove-packages:
	mkdir -p dist
	rm -f dist/lastout_*.deb dist/lastout-*.rpm

dist/lastout_$(VERSION)_%.deb: bin/linux-%/lastout bin/share $(NFPM) remove-packages
	ARCH=$* $(NFPM) package --config packaging/nfpm/nfpm.yaml --packager deb --target $@

rpm-%: bin/linux-%/lastout bin/share $(NFPM) remove-packages
	ARCH=$* $(NFPM) package --config packaging/nfpm/nfpm.yaml --packager rpm --target dist/

bin/linux-%/lastout: FORCE
	GOOS=linux GOARCH=$* $(BUILD) -o $@ $(MAIN)

bin/share: bin/linux-$(HOST_ARCH)/lastout FORCE
	sh packaging/nfpm/share.sh $< $@

$(NFPM): tools/go.mod tools/go.sum
	CGO_ENABLED=0 go -C tools build -buildvcs=false -o ../$@ github.com/goreleaser/nfpm/v2/cmd/nfpm
	touch $@
