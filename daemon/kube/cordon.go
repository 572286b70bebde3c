package kube

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
)

// cordonMark tells our cordon from an operator's, also after a reboot.
const cordonMark = "lastout/cordoned"

// cordonPatch is a merge patch, in which null removes a key.
type cordonPatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Annotations     map[string]*string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Unschedulable bool `json:"unschedulable"`
	} `json:"spec"`
}

// Cordon makes the node unschedulable and marks that as lastout's doing. It
// leaves a node that is unschedulable already.
func (c *Client) Cordon(ctx context.Context) error {
	return c.setCordon(ctx, "cordon the node", new("true"), func(node *v1.Node) bool {
		return !node.Spec.Unschedulable
	})
}

// Uncordon undoes [Client.Cordon], and no cordon of anyone else's.
func (c *Client) Uncordon(ctx context.Context) error {
	return c.setCordon(ctx, "uncordon the node", nil, func(node *v1.Node) bool {
		return node.Annotations[cordonMark] != ""
	})
}

// CordonMarked reports whether the node carries the mark of [Client.Cordon].
func (c *Client) CordonMarked(ctx context.Context) (marked bool, err error) {
	node, err := c.node(ctx)
	return node.Annotations[cordonMark] != "", err
}

// node reads this node, with a list, which the chart's role allows too. A node
// that has not registered yet is empty.
func (c *Client) node(ctx context.Context) (node v1.Node, err error) {
	err = c.call(ctx, "read the node", func(ctx context.Context, conn *connection) error {
		var found v1.NodeList
		err := conn.Get().Resource("nodes").Param("fieldSelector", "metadata.name="+conn.node).Do(ctx).Into(&found)
		if len(found.Items) > 0 {
			node = found.Items[0]
		}
		return err
	})
	return node, err
}

func (c *Client) setCordon(ctx context.Context, what string, mark *string, needed func(*v1.Node) bool) error {
	return c.call(ctx, what, func(ctx context.Context, conn *connection) error {
		return retry.RetryOnConflict(retry.DefaultRetry, func() error {
			var node v1.Node
			if err := conn.Get().Resource("nodes").Name(conn.node).Do(ctx).Into(&node); err != nil || !needed(&node) {
				return err
			}
			var patch cordonPatch
			patch.Metadata.ResourceVersion = node.ResourceVersion
			patch.Metadata.Annotations = map[string]*string{cordonMark: mark}
			patch.Spec.Unschedulable = mark != nil
			return send(ctx, conn.Patch(types.MergePatchType).Resource("nodes").Name(conn.node), patch).Error()
		})
	})
}
