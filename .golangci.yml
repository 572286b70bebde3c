version: "2"

run:
  build-tags: [e2e]

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, misspell, nolintlint, revive, unconvert]
  settings:
    misspell:
      ignore-rules: [contianers, tempalte] # tests of misspelt manifests
    depguard:
      rules:
        decisions:
          files: ["**/shutdown/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd]
        cri:
          files: ["**/cri/**", "!$test"]
          deny:
            - {pkg: github.com/lastout/lastout/oom, desc: cri and oom do not know each other}
            - {pkg: github.com/lastout/lastout/daemon, desc: the daemon wires cri}
        oom:
          files: ["**/oom/**", "!$test"]
          deny:
            - {pkg: github.com/lastout/lastout/cri, desc: cri and oom do not know each other}
            - {pkg: github.com/lastout/lastout/daemon, desc: the daemon wires oom}
        client-go:
          files: [$all, "!**/daemon/kube/**"]
          deny:
            - {pkg: k8s.io/client-go, desc: only daemon/kube talks to the API server}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
