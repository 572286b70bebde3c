{{- /*
"helm template" prints hooks with the rest, and applying its output would run the
uninstall at once. A lookup finds something only when Helm itself talks to the cluster.
*/ -}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}
{{- $name := include "lastout.name" . }}
# Before Helm deletes anything, this has the pods take lastout off their nodes, in turns.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "lastout.metadataOf" (list . "uninstall") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  # A Job that failed stays for its log, and Helm never deletes it after --no-hooks.
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}-uninstall
      priorityClassName: system-cluster-critical
      tolerations: {{ toJson (.Values.uninstallTolerations | default list) }}
      nodeSelector: {kubernetes.io/os: linux}
      # It reaches the API server wherever the chart's pods do.
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      {{- include "lastout.pullSecrets" . }}
      containers:
        - name: uninstall
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [agent, uninstall, --daemonset={{ .Release.Namespace }}/{{ $name }}]
          env:
            - name: LASTOUT_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsUser: 65534
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "lastout.metadataOf" (list . "uninstall") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "lastout.metadataOf" (list . "uninstall") | nindent 2 }}
rules:
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [{{ $name }}]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "lastout.metadataOf" (list . "uninstall") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-uninstall}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: {{ $name }}-uninstall}
---
# The right to change the DaemonSet's pods would be root on every node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "lastout.clusterMetadataOf" (list . "uninstall") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [daemonsets]
  matchConditions:
    - name: is-uninstall
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}-uninstall"
  validations:
    - expression: >-
        object.spec == oldObject.spec && object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        oldObject.metadata.annotations.all(key, key == "lastout/uninstall" || object.metadata.annotations[?key] == oldObject.metadata.annotations[?key]) &&
        object.metadata.annotations.all(key, key == "lastout/uninstall" || key in oldObject.metadata.annotations)
      message: lastout's uninstall may only set the annotation lastout/uninstall
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "lastout.clusterMetadataOf" (list . "uninstall") | nindent 2 }}
spec:
  policyName: {{ $name }}-uninstall
  validationActions: [Deny]
{{- end }}
