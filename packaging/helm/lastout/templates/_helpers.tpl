{{- define "lastout.name" -}}
{{- ternary .Release.Name (printf "%s-lastout" .Release.Name) (contains "lastout" .Release.Name) -}}
{{- end -}}

{{- define "lastout.labels" -}}
app.kubernetes.io/name: lastout
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "lastout.clusterMetadata" -}}
name: {{ include "lastout.name" . }}
labels:
  {{- include "lastout.labels" . | nindent 2 }}
{{- end -}}

{{/* Ends with the labels, so that more can follow. */}}
{{- define "lastout.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "lastout.clusterMetadata" . }}
{{- end -}}
