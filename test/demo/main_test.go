package main

import (
	"strings"
	"testing"

	"github.com/lastout/lastout/internal/render"
)

func TestTheDemoShowsTheDifference(t *testing.T) {
	var out strings.Builder
	if err := demo(&out, render.Style{}); err != nil {
		t.Fatal(err)
	}
	t.Log("\n" + out.String())
	stock, ordered, _ := strings.Cut(out.String(), "With lastout")
	if !strings.Contains(stock, "3 of 3 sidecars were stopped while") {
		t.Error("the stock node kept an order")
	}
	if !strings.Contains(ordered, "All 3 sidecars kept running") || strings.Contains(ordered, "never stopped") {
		t.Error("lastout did not stop every container in order")
	}
	if lines := strings.Count(out.String(), "\n"); lines > 24 {
		t.Errorf("%d lines do not fit one screen", lines)
	}
}
