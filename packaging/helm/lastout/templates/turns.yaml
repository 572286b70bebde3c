{{- $name := include "lastout.name" . -}}
{{- $leases := list -}}
{{- range until (.Values.gate.maxRestarting | default 1 | int) -}}
{{- $leases = append $leases (printf "%s-turn-%d" $name .) -}}
{{- end -}}
# A pod restarts its kubelet only while it holds one of these Leases. In-pod mode
# needs them too, to take out a gate that an earlier release has put in.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "lastout.metadataOf" (list . "turns") | nindent 2 }}
rules:
  # RBAC cannot limit these two by name. The policy below limits create.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: {{ toJson $leases }}
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "lastout.metadataOf" (list . "turns") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-turns}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: {{ $name }}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "lastout.clusterMetadataOf" (list . "turns") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    # The API server then spends nothing on the nodes' heartbeats, which are Leases too.
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
    resourceRules:
      - apiGroups: [coordination.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [leases]
  matchConditions:
    - name: is-lastout
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}"
  variables:
    - name: node
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"][?0].orValue("")
    - name: holder
      expression: object.?spec.?holderIdentity.orValue("")
    - name: failure
      expression: >-
        ["failed-node", "failed-change", "failure"].map(key, object.metadata.?annotations[?"lastout/" + key].orValue(""))
    - name: oldFailure
      expression: >-
        ["failed-node", "failed-change", "failure"].map(key, oldObject == null ? "" : oldObject.metadata.?annotations[?"lastout/" + key].orValue(""))
  validations:
    - expression: variables.node != ""
      message: lastout's token must belong to a pod on a node
      reason: Forbidden
    - expression: {{ printf "object.metadata.name in %s" (toJson $leases) | quote }}
      message: lastout may write only the Leases of its turns
      reason: Forbidden
    - expression: >-
        variables.holder == variables.node ||
        variables.holder == "" && oldObject != null && oldObject.?spec.?holderIdentity.orValue("") == variables.node
      message: lastout may take a turn only for its own node, and give back only its own
      reason: Forbidden
    - expression: >-
        variables.failure == variables.oldFailure || variables.failure[0] == variables.node ||
        variables.failure == ["", "", ""] && variables.oldFailure[0] == variables.node
      message: lastout may report or clear only its own node's failure
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "lastout.clusterMetadataOf" (list . "turns") | nindent 2 }}
spec:
  policyName: {{ $name }}-turns
  validationActions: [Deny]
