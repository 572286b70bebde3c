package kube

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastout/lastout/internal/textfile"
	"github.com/lastout/lastout/shutdown"
)

// workload is a kind of object that makes pods.
type workload struct {
	// template is the path of the pod's template.
	template []string
	// owner is the kind of the pod's controller.
	owner string
}

var workloads = map[string]workload{
	"Pod":                   {},
	"PodTemplate":           {[]string{"template"}, ""},
	"Deployment":            {[]string{"spec", "template"}, "ReplicaSet"},
	"ReplicaSet":            {[]string{"spec", "template"}, "ReplicaSet"},
	"ReplicationController": {[]string{"spec", "template"}, "ReplicationController"},
	"StatefulSet":           {[]string{"spec", "template"}, "StatefulSet"},
	"DaemonSet":             {[]string{"spec", "template"}, "DaemonSet"},
	"Job":                   {[]string{"spec", "template"}, "Job"},
	"CronJob":               {[]string{"spec", "jobTemplate", "spec", "template"}, "Job"},
}

func workloadKinds() []string { return slices.Sorted(maps.Keys(workloads)) }

// ReadManifests returns one pod for each Pod or workload in a YAML or JSON file,
// with the defaults that the API server would give it. Other objects are skipped,
// and a file with no pod is an error. name is the file's name in errors.
func ReadManifests(name string, r io.Reader) ([]shutdown.Pod, error) {
	text, err := textfile.Read(r, 64)
	if err == nil {
		text, err = textfile.Decode(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var pods []shutdown.Pod
	for next, number := documents(text), 1; ; number++ {
		var document value
		err := next(&document.data)
		if errors.Is(err, io.EOF) {
			break
		} else if err == nil {
			pods, err = appendPods(pods, document, "")
		}
		if err != nil {
			return nil, fmt.Errorf("%s: document %d: %w", name, number, err)
		}
	}
	if len(pods) == 0 {
		return nil, fmt.Errorf("%s: no pods here; give a manifest whose kind is one of %s", name, strings.Join(workloadKinds(), ", "))
	}
	return pods, nil
}

// appendPods adds the pods of an object or a list. implied is the kind of a typed list's items.
func appendPods(pods []shutdown.Pod, v value, implied string) (_ []shutdown.Pod, err error) {
	if items, isList := v.data.([]any); isList || v.data == nil {
		for i := 0; i < len(items) && err == nil; i++ {
			pods, err = appendPods(pods, value{items[i], fmt.Sprintf("%s[%d]", v.path, i)}, implied)
		}
		return pods, err
	}
	object, err := decode[metav1.TypeMeta](v)
	if err != nil {
		return nil, err
	}
	kind := cmp.Or(object.Kind, implied)
	// A custom resource may have any kind's name, and any shape.
	group, _, grouped := strings.Cut(object.APIVersion, "/")
	custom := grouped && strings.Contains(group, ".")

	if w, ok := workloads[kind]; ok {
		template, err := v.find(w.template...)
		if err != nil && custom {
			return pods, nil
		} else if err != nil {
			return nil, err
		}
		pod, err := w.pod(v, template)
		return append(pods, pod), err
	}
	if itemKind, ok := strings.CutSuffix(kind, "List"); ok && !custom {
		items, err := v.find("items")
		if err != nil {
			return nil, err
		}
		return appendPods(pods, items, itemKind)
	}
	if kind == "" {
		return nil, v.mistake("kind", "missing; add a line such as kind: Pod")
	}
	if meant, ok := closest(kind, append(workloadKinds(), "List")); ok && !custom {
		return nil, v.mistake("kind", fmt.Sprintf("%q is not a kind; did you mean %s?", kind, meant))
	}
	return pods, nil
}

func (w workload) pod(object, template value) (shutdown.Pod, error) {
	outer, err := decode[struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
	}](object)
	if err != nil {
		return shutdown.Pod{}, err
	}
	inner, err := decode[struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     v1.PodSpec        `json:"spec"`
	}](template)
	if err != nil {
		return shutdown.Pod{}, err
	}
	p := &v1.Pod{ObjectMeta: inner.Metadata, Spec: inner.Spec}
	p.Namespace = outer.Metadata.Namespace
	p.Name = cmp.Or(outer.Metadata.Name, strings.TrimSuffix(outer.Metadata.GenerateName, "-"))
	if p.Name == "" {
		return shutdown.Pod{}, object.mistake("metadata.name", "missing; give the object a name")
	}
	if err := checkSpec(template, &p.Spec); err != nil {
		return shutdown.Pod{}, err
	}
	if w.owner != "" {
		p.OwnerReferences = []metav1.OwnerReference{{Kind: w.owner, Name: p.Name, Controller: new(true)}}
	}
	if w.owner == "Job" {
		// The usual default, Always, is the one policy that a Job cannot have.
		p.Spec.RestartPolicy = cmp.Or(p.Spec.RestartPolicy, v1.RestartPolicyNever)
	}
	// A saved pod is planned as a new one.
	p.DeletionTimestamp, p.DeletionGracePeriodSeconds = nil, nil
	setDefaults(p)
	pod := convert(p)
	pod.UID = cmp.Or(pod.UID, pod.Key())
	return pod, nil
}

// checkSpec refuses what the API server would refuse and what would give a wrong plan.
func checkSpec(template value, spec *v1.PodSpec) error {
	const badPolicy = "not a restart policy; write Always, OnFailure or Never"
	policies := []string{"", "Always", "OnFailure", "Never"}
	if len(spec.Containers) == 0 {
		return template.mistake("spec.containers", "missing or empty; list at least one container")
	}
	if !slices.Contains(policies, string(spec.RestartPolicy)) {
		return template.mistake("spec.restartPolicy", badPolicy)
	}
	names := map[string]bool{}
	for i, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		at := fmt.Sprintf("spec.initContainers[%d]", i)
		if regular := i - len(spec.InitContainers); regular >= 0 {
			at = fmt.Sprintf("spec.containers[%d]", regular)
		}
		if c.Name == "" || names[c.Name] {
			return template.mistake(at+".name", "missing or used twice; give each container a name of its own")
		}
		names[c.Name] = true
		if c.RestartPolicy != nil && !slices.Contains(policies, string(*c.RestartPolicy)) {
			return template.mistake(at+".restartPolicy", badPolicy)
		}
	}
	return nil
}
