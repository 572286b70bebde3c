package config

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/lastout/lastout/shutdown"
)

// Drain is a [shutdown.Drain] as the file spells it.
type Drain struct {
	Exec   Command       `yaml:"exec,omitempty"`
	HTTP   *DrainRequest `yaml:"http,omitempty"`
	Signal string        `yaml:"signal,omitempty"`
}

// Command is a program and its arguments. Unlike a list of names, it is not split at commas.
type Command []string

// DrainRequest is a [shutdown.DrainRequest] as the file spells it.
type DrainRequest struct {
	Method string `yaml:"method,omitempty"`
	Port   int    `yaml:"port"`
	Path   string `yaml:"path"`
}

var requestPath = shape{regexp.MustCompile(`^/[!"$-~]*$`), "write a path like /drain?graceful, with no host, spaces or #"}

func (d *Drain) policy() *shutdown.Drain {
	if d == nil {
		return nil
	}
	return &shutdown.Drain{Exec: d.Exec, HTTP: (*shutdown.DrainRequest)(d.HTTP), Signal: d.signalName()}
}

// signalName takes USR2 and usr2 for SIGUSR2, as kill does.
func (d *Drain) signalName() string {
	if d.Signal == "" {
		return ""
	}
	return "SIG" + strings.TrimPrefix(strings.ToUpper(d.Signal), "SIG")
}

func (r *reader) validateDrain(key string, d *Drain) {
	if d == nil {
		return
	}
	actions := 0
	if len(d.Exec) > 0 {
		actions++
		if d.Exec[0] == "" || len(d.Exec) == 1 && strings.Contains(d.Exec[0], " ") {
			r.reject(key+".exec", "this names no program; write a list like [touch, /tmp/draining], since no shell reads it")
		}
	}
	if d.HTTP != nil {
		actions++
		r.validateRequest(key+".http", *d.HTTP)
	}
	switch name := d.signalName(); name {
	case "":
	case "SIGTERM":
		actions++
		r.reject(key+".signal", "SIGTERM is the stop signal; to send it at the start, write hold: false in place of drain")
	default:
		actions++
		r.oneOf(key+".signal", name, "SIGHUP", "SIGINT", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGWINCH")
	}
	if actions != 1 {
		r.reject(key, "give exactly one of exec, http and signal")
	}
}

func (r *reader) validateRequest(key string, request DrainRequest) {
	if request.Method != "" {
		r.oneOf(key+".method", request.Method, "GET", "POST", "PUT")
	}
	if request.Port < 1 || request.Port > 65535 {
		r.reject(key+".port", "%d is not a port; give between 1 and 65535", request.Port)
	}
	r.shaped(key+".path", requestPath, request.Path)
	if _, err := url.ParseRequestURI(request.Path); err != nil && requestPath.MatchString(request.Path) {
		r.reject(key+".path", "%s has a bad escape; write a percent sign as %%25", quote(request.Path))
	}
}
