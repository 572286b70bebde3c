package kube

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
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
	text, err := textfile.Read(r)
	if err == nil {
		text, err = textfile.Decode(text)
	}
	var pods []shutdown.Pod
	if err == nil {
		err = eachDocument(text, func(doc *yaml.Node) error {
			found, err := podsIn(value{}.child(doc, ""), "")
			pods = append(pods, found...)
			return err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(pods) == 0 {
		return nil, fmt.Errorf("%s: no pods here; give a manifest whose kind is one of %s", name, strings.Join(workloadKinds(), ", "))
	}
	return pods, nil
}

// podsIn reads an object or a list. implied is the kind of a typed list's items.
func podsIn(v value, implied string) ([]shutdown.Pod, error) {
	if v.null() {
		return nil, nil
	}
	if v.Kind == yaml.SequenceNode {
		var pods []shutdown.Pod
		for i := range v.Content {
			found, err := podsIn(v.item(i), implied)
			if err != nil {
				return nil, err
			}
			pods = append(pods, found...)
		}
		return pods, nil
	}
	var object metav1.TypeMeta
	if err := v.decode(reflect.ValueOf(&object).Elem()); err != nil {
		return nil, err
	}
	kind := cmp.Or(object.Kind, implied)
	// A custom resource may have any kind's name, and any shape.
	group, _, grouped := strings.Cut(object.APIVersion, "/")
	custom := grouped && strings.Contains(group, ".")

	if w, ok := workloads[kind]; ok {
		template, err := v.find(w.template...)
		if err != nil && custom {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		pod, err := w.pod(v, template)
		return []shutdown.Pod{pod}, err
	}
	if itemKind, ok := strings.CutSuffix(kind, "List"); ok && !custom {
		items, err := v.find("items")
		if err != nil {
			return nil, err
		}
		return podsIn(items, itemKind)
	}
	if kind == "" {
		return nil, v.child(v.Node, ".kind").errorf("missing; add a line such as kind: Pod")
	}
	if meant, ok := textfile.Closest(kind, append(workloadKinds(), "List")); ok && !custom {
		return nil, v.child(v.Node, ".kind").errorf("%q is not a kind; did you mean %s?", kind, meant)
	}
	return nil, nil
}

// find follows a path of keys that must be there.
func (v value) find(path ...string) (value, error) {
	for _, key := range path {
		keys, err := v.keys()
		if err != nil {
			return v, err
		}
		next, ok := keys[key]
		if !ok {
			if typed, ok := textfile.Closest(key, slices.Sorted(maps.Keys(keys))); ok {
				return v, keys[typed].errorf("unknown key; did you mean %s?", key)
			}
			return v, v.child(v.Node, "."+key).errorf("missing; add it, or check its indentation")
		}
		v = next
	}
	return v, nil
}

func (w workload) pod(object, template value) (shutdown.Pod, error) {
	var outer metav1.PartialObjectMetadata
	if err := object.decode(reflect.ValueOf(&outer).Elem()); err != nil {
		return shutdown.Pod{}, err
	}
	var inner v1.PodTemplateSpec
	if err := template.decode(reflect.ValueOf(&inner).Elem()); err != nil {
		return shutdown.Pod{}, err
	}
	p := &v1.Pod{ObjectMeta: inner.ObjectMeta, Spec: inner.Spec}
	p.Namespace, p.Name = outer.Namespace, cmp.Or(outer.Name, strings.TrimSuffix(outer.GenerateName, "-"))
	if p.Name == "" {
		return shutdown.Pod{}, object.child(object.Node, ".metadata.name").errorf("missing; give the object a name")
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
	containers, err := template.find("spec", "containers")
	if err != nil {
		return err
	}
	if len(spec.Containers) == 0 {
		return containers.errorf("empty; list at least one container")
	}
	if err := checkPolicy(template, string(spec.RestartPolicy), "spec", "restartPolicy"); err != nil {
		return err
	}
	names := map[string]bool{}
	for _, list := range []struct {
		key        string
		containers []v1.Container
	}{{"initContainers", spec.InitContainers}, {"containers", spec.Containers}} {
		for i, c := range list.containers {
			all, err := template.find("spec", list.key)
			if err != nil {
				return err
			}
			at := all.item(i)
			if c.Name == "" || names[c.Name] {
				return at.child(at.Node, ".name").errorf("missing or used twice; give each container a name of its own")
			}
			names[c.Name] = true
			if c.RestartPolicy != nil {
				if err := checkPolicy(at, string(*c.RestartPolicy), "restartPolicy"); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func checkPolicy(in value, policy string, path ...string) error {
	switch shutdown.RestartPolicy(policy) {
	case "", shutdown.RestartAlways, shutdown.RestartOnFailure, shutdown.RestartNever:
		return nil
	}
	at, err := in.find(path...)
	if err != nil {
		return err
	}
	return at.errorf("not a restart policy; write Always, OnFailure or Never")
}
