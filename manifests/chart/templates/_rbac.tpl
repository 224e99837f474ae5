{{/*
A service account, with the roles and bindings for a list of needs in the form of needs.yaml.
Takes a dict of root, name and needs. Needs that differ only in their verbs become one rule.
*/}}
{{- define "gce-ccm.account" -}}
{{- $scopes := dict }}
{{- range .needs }}
  {{- $namespace := .namespace | default "" }}
  {{- $rules := get $scopes $namespace | default dict }}
  {{- $key := list .group .resource (.name | default "") | join " " }}
  {{- $verbs := concat (dig $key "verbs" list $rules) .verbs | uniq | sortAlpha }}
  {{- $_ := set $scopes $namespace (set $rules $key (set (deepCopy .) "verbs" $verbs)) }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace }}
  labels: {{- include "gce-ccm.labels" .root | nindent 4 }}
{{- range $namespace, $rules := $scopes }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $metadata := dict "name" $.name "labels" (include "gce-ccm.labels" $.root | fromYaml) }}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  {{- range $rules }}
  {{- if .path }}
  - nonResourceURLs: [{{ .path }}]
  {{- else }}
  - apiGroups: [{{ quote .group }}]
    resources: [{{ .resource }}]
  {{- end }}
    {{- with .name }}
    resourceNames: [{{ . }}]
    {{- end }}
    verbs: [{{ join ", " .verbs }}]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $.name }}
subjects:
  - kind: ServiceAccount
    name: {{ $.name }}
    namespace: {{ $.root.Release.Namespace }}
{{- end }}
{{- end }}
