package judge

import corev1 "k8s.io/api/core/v1"

// known is a way in which lastout is still worse than stock. It has one of the two tests.
type known struct {
	name      string
	clause    Clause
	container func(pair) bool
	job       func(stock work, lastout Result) bool
}

func (k known) String() string { return "known: " + k.name }

// knownDifferences are faults of the product that are printed and do not fail a test. The fix of one deletes its entry.
var knownDifferences = []known{
	{name: "default-reserve-cuts-app", clause: Finish, container: func(p pair) bool {
		_, annotated := p.pod.annotatedReserve()
		return !annotated && !p.sidecar() && p.pod.hasRegularSidecar() && p.lastout.lasted(p.pod.grace()-p.pod.defaultReserve())
	}},
	{name: "held-sidecar-loses-time", clause: Finish, container: func(p pair) bool {
		return p.sidecar() && p.lastout.signal != nil && p.lastout.lasted(p.pod.grace())
	}},
	{name: "deferred-hook-cut", clause: Hook, container: func(p pair) bool {
		deferred := p.Name == "vault-agent" || p.pod.names("lastout/defer-prestop", p.Name)
		return deferred && p.lastout.hook != nil && p.lastout.lasted(p.pod.grace()-floor)
	}},
	{name: "hook-skipped-at-grace-0", clause: Hook, container: func(p pair) bool {
		return p.pod.askedGrace() == 0 && p.lastout.hook == nil
	}},
	{name: "app-behind-shell-unsignalled", clause: Signal, container: unsignalledBehindShell},
	{name: "app-behind-shell-unsignalled", clause: Finish, container: unsignalledBehindShell},
	{name: "bare-onfailure-pod-stays-down", clause: Start, container: func(p pair) bool {
		return p.powerOff && p.lastout.started && p.pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
	}},
	{name: "failed-sidecar-excused", clause: Work, job: func(stock work, lastout Result) bool {
		return stock.sidecarFailed && !stock.appFailed && lastout == Complete
	}},
}

func unsignalledBehindShell(p pair) bool {
	return p.powerOff && p.behindShell() && p.lastout.signal == nil
}
