// Package e2e tests the installed package on a Kubernetes node in a virtual machine, and judges by what the
// containers themselves recorded. Scenarios that use besideStock also run on a node without lastout, and are judged
// against it. As root, after test/e2e/install-tools.sh and make packages release-deb:
//
//	go test -tags e2e -count=1 -timeout 60m -v ./test/e2e
//
// The benchmarks compare lastout with the kubelet's own ordering:
//
//	go test -tags e2e -timeout 30m -v -run '^$' -bench . ./test/e2e
//
// The environment chooses the rest:
//
//	LASTOUT_E2E_FULL=1   also run the long tests
//	LASTOUT_E2E_STOCK=1  never install lastout, to see an ordering test that has no stock side fail without it
//	LASTOUT_E2E_KEEP=1   stop at the first failure and leave the machine up for go run -tags e2e ./test/e2e/node
//	LASTOUT_SOAK_PODS    how many pods the soak deletes (default: 60)
//	LASTOUT_SOAK_SEED    repeat the random choices of the soak that logged this seed
//	LASTOUT_E2E_DEB      the package to install (default: the newest in dist)
//	LASTOUT_E2E_CACHE    where tools, the image and failures' logs go (default: /var/tmp/lastout-e2e)
package e2e
