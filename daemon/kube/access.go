package kube

import (
	"context"
	"encoding/json"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// accessReview is the part of a SelfSubjectAccessReview that is used.
type accessReview struct {
	metav1.TypeMeta
	Spec struct {
		Attributes access `json:"resourceAttributes"`
	} `json:"spec"`
	Status struct {
		Allowed bool `json:"allowed"`
	} `json:"status,omitzero"`
}

type access struct {
	Verb        string `json:"verb"`
	Resource    string `json:"resource"`
	Subresource string `json:"subresource,omitempty"`
	// A node's identity is allowed only what is narrowed to that node.
	Name     string   `json:"name,omitempty"`
	Selector selector `json:"fieldSelector,omitzero"`
}

type selector struct {
	Raw string `json:"rawSelector"`
}

func (c *connection) needs(evict bool) []access {
	needs := []access{
		{Verb: "list", Resource: "pods", Selector: selector{c.onNode()}},
		{Verb: "watch", Resource: "pods", Selector: selector{c.onNode()}},
		{Verb: "patch", Resource: "pods", Subresource: "status"},
		{Verb: "list", Resource: "nodes", Name: c.node},
		{Verb: "watch", Resource: "nodes", Name: c.node},
		{Verb: "patch", Resource: "nodes", Subresource: "status", Name: c.node},
		{Verb: "create", Resource: "events"},
	}
	if evict {
		needs = append(needs,
			access{Verb: "create", Resource: "pods", Subresource: "eviction"},
			access{Verb: "get", Resource: "nodes", Name: c.node},
			access{Verb: "patch", Resource: "nodes", Name: c.node})
	}
	return needs
}

// Denied returns the requests that lastout needs and this identity may not make,
// such as "patch pods/status". With evict it includes those of node.evict.
func (c *Client) Denied(ctx context.Context, evict bool) (denied []string, err error) {
	err = c.call(ctx, "check API permissions", func(ctx context.Context, conn *connection) error {
		denied = nil
		for _, need := range conn.needs(evict) {
			review := accessReview{TypeMeta: metav1.TypeMeta{APIVersion: "authorization.k8s.io/v1", Kind: "SelfSubjectAccessReview"}}
			review.Spec.Attributes = need
			request := conn.Post().AbsPath("/apis", review.APIVersion, "selfsubjectaccessreviews").SetHeader("Accept", runtime.ContentTypeJSON)
			answer, err := send(ctx, request, review).Raw()
			if err != nil {
				return err
			}
			if err := json.Unmarshal(answer, &review); err != nil {
				return err
			}
			if !review.Status.Allowed {
				denied = append(denied, need.Verb+" "+path.Join(need.Resource, need.Subresource))
			}
		}
		return nil
	})
	return denied, err
}
