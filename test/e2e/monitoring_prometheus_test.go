//go:build e2e

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lastout/lastout/test/e2e/internal/vm"
)

const (
	rulesPath     = "../../packaging/monitoring/rules.yaml"
	dashboardPath = "../../packaging/monitoring/dashboard.json"
)

// page is the samples of a /metrics page, by name and labels as they are written there.
type page map[string]float64

func (e env) metricsText() (text []byte) {
	e.Helper()
	e.eventually("/metrics", func() (err error) {
		text, err = e.node.Metrics()
		return err
	})
	return text
}

func (e env) metrics() page {
	e.Helper()
	samples := page{}
	for line := range strings.Lines(string(e.metricsText())) {
		if space := strings.LastIndexByte(line, ' '); space > 0 && line[0] != '#' {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
			e.must(err)
			samples[line[:space]] = value
		}
	}
	return samples
}

// label selects the test's namespace.
func (e env) label() string { return fmt.Sprintf("namespace=%q", e.ns) }

// match returns the series of a metric that have all the labels, each given as NAME="VALUE".
func (p page) match(metric string, labels ...string) page {
	found := page{}
	for series, value := range p {
		name, has, _ := strings.Cut(series, "{")
		if name == metric && !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(has, label) }) {
			found[series] = value
		}
	}
	return found
}

func (p page) sum(metric string, labels ...string) (total float64) {
	for _, value := range p.match(metric, labels...) {
		total += value
	}
	return total
}

func (p page) want(e env, want float64, metric string, labels ...string) {
	e.Helper()
	if got := p.sum(metric, labels...); got != want || len(p.match(metric, labels...)) == 0 {
		e.Errorf("%s%v is %v, want %v; its series: %v", metric, labels, got, want, p.match(metric))
	}
}

// wantRise waits for a counter to be at least this much above its value on an earlier page, or above 0 for nil.
func (e env) wantRise(before page, least float64, metric string, labels ...string) {
	e.Helper()
	for end := time.Now().Add(30 * time.Second); ; time.Sleep(time.Second) {
		now := e.metrics()
		rise := now.sum(metric, labels...) - before.sum(metric, labels...)
		if rise >= least {
			return
		}
		if time.Now().After(end) {
			e.Errorf("%s%v rose by %v, want %v\nbefore: %v\nnow:    %v", metric, labels, rise, least, before.match(metric), now.match(metric))
			return
		}
	}
}

func wantCleanPage(e env) {
	check := exec.Command(vm.Promtool(), "check", "metrics")
	check.Stdin = bytes.NewReader(e.metricsText())
	if out, err := check.CombinedOutput(); err != nil || len(out) > 0 {
		e.Errorf("promtool check metrics (error: %v):\n%s", err, out)
	}
}

// query returns the values that Prometheus has for an expression now, without those that a panel cannot draw.
func (e env) query(expr string) ([]string, error) {
	body, err := e.node.Prometheus("query?query=" + url.QueryEscape(expr))
	if err != nil {
		return nil, err
	}
	var answer struct {
		Data struct{ Result []struct{ Value [2]any } } // a time, and a number as a string
	}
	e.decode(string(body), &answer)
	var values []string
	for _, series := range answer.Data.Result {
		if value := fmt.Sprint(series.Value[1]); value != "NaN" {
			values = append(values, value)
		}
	}
	return values, nil
}

type panel struct {
	Type, Title string
	Targets     []struct{ Expr string }
}

// panels returns the dashboard's, as Grafana would ask for the test's namespace and the last hour.
func (e env) panels() []panel {
	e.Helper()
	var dashboard struct{ Panels []panel }
	text, err := os.ReadFile(dashboardPath)
	e.must(err)
	expand := strings.NewReplacer("$__range", "1h", "$__rate_interval", "1m", "$instance", ".*", "$namespace", e.ns)
	e.decode(expand.Replace(string(text)), &dashboard)
	if len(dashboard.Panels) == 0 {
		e.Fatal("the dashboard has no panels")
	}
	return dashboard.Panels
}

func wantDashboardData(e env) {
	panels := e.panels()
	var drawn []string
	// A scrape of a busy node can time out, and its series are then absent until the next.
	e.within(time.Minute, "every panel to have data", func() error {
		var errs []error
		drawn = nil
		for _, panel := range panels {
			var values []string
			for _, target := range panel.Targets {
				got, err := e.query(target.Expr)
				values, errs = append(values, got...), append(errs, unless(err == nil, "%q: %s: %v", panel.Title, target.Expr, err))
			}
			if panel.Type != "row" {
				drawn = append(drawn, fmt.Sprintf("%s: %v", panel.Title, values))
				errs = append(errs, unless(len(values) > 0, "%q has none", panel.Title))
			}
		}
		err := errors.Join(errs...)
		if err != nil {
			time.Sleep(2 * time.Second)
			targets, _ := e.node.Prometheus("targets") // only to explain the failure
			err = fmt.Errorf("%w\ntargets: %s", err, targets)
		}
		return err
	})
	e.Logf("the panels show:\n%s", strings.Join(drawn, "\n"))
}

func wantRulesHealthy(e env) {
	var answer struct {
		Data struct {
			Groups []struct {
				Rules []struct{ Name, Type, Health, LastError string }
			}
		}
	}
	body, err := e.node.Prometheus("rules")
	e.must(err)
	e.decode(string(body), &answer)
	kinds := map[string]int{}
	for _, group := range answer.Data.Groups {
		for _, rule := range group.Rules {
			if kinds[rule.Type]++; rule.Health != "ok" {
				e.Errorf("%s has the health %q: %s", rule.Name, rule.Health, rule.LastError)
			}
			if rule.Type == "recording" {
				e.within(30*time.Second, rule.Name+" to have data", func() error {
					values, err := e.query(rule.Name)
					return unless(len(values) > 0, "it has none (error: %v)", err)
				})
			}
		}
	}
	if kinds["recording"] == 0 || kinds["alerting"] == 0 {
		e.Errorf("Prometheus loaded %v, want both recording and alerting rules", kinds)
	}
}
