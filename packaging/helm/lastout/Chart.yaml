apiVersion: v2
name: lastout
description: Stops a pod's apps first and its sidecars last
type: application
version: 0.1.0
# The admission policy needs the node's name in a pod's token.
kubeVersion: ">=1.30.0-0"
