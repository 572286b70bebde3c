//go:build e2e

// Node drives the tests' virtual machine by hand.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/lastout/lastout/test/e2e/internal/vm"
)

const usage = `usage: go run -tags e2e ./test/e2e/node COMMAND

  up [-old-containerd] [-kubelet-config LINES]   start a fresh node, without lastout
  ssh SCRIPT...                                  run a script on the node
  push FILE PATH                                 copy a file to the node
  kubectl ARGS..., helm ARGS...                  talk to the cluster
  events                                         print what the probes recorded in this boot
  button, wait-off, boot                         press the power button, wait for power-off, start again
  down                                           end the machine`

func main() {
	out, err := run(os.Args[1:])
	fmt.Print(out)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) (string, error) {
	if len(args) == 0 {
		return "", errors.New(usage)
	}
	command, args := args[0], args[1:]
	if command == "up" {
		return "", up(args)
	}
	m, err := vm.Attach()
	if err != nil {
		return "", err
	}
	switch command {
	case "ssh":
		return m.Run(strings.Join(args, " "))
	case "push":
		if len(args) == 2 {
			return "", m.Push(args[0], args[1])
		}
	case "kubectl":
		return m.Kubectl(args...)
	case "helm":
		return m.Helm(args...)
	case "events":
		return m.Events()
	case "button":
		return "", m.PressButton()
	case "wait-off":
		return "", m.WaitOff(10 * time.Minute)
	case "boot":
		return "", m.Boot()
	case "down":
		return "", m.Down()
	}
	return "", errors.New(usage)
}

func up(args []string) error {
	var options vm.Options
	flags := flag.NewFlagSet("up", flag.ContinueOnError)
	flags.BoolVar(&options.OldContainerd, "old-containerd", false, "run containerd 1.6")
	flags.StringVar(&options.KubeletConfig, "kubelet-config", "", "extra lines of kubelet configuration")
	if err := flags.Parse(args); err != nil {
		return err
	}
	m, err := vm.Up(options)
	if err != nil {
		return err
	}
	return m.Keep()
}
