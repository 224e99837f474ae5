{{/* No object shares a name with one of upstream's, or with the other mode's, so all can be installed at once. */}}
{{- define "gce-ccm.name" -}}
gce-ccm{{ if .Values.dryRun }}-dry-run{{ end }}
{{- end }}

{{- define "gce-ccm.labels" -}}
app.kubernetes.io/name: {{ include "gce-ccm.name" . }}
{{- end }}

{{/* Selects the manager's Pods, and not those of another component. */}}
{{- define "gce-ccm.managerLabels" -}}
{{ include "gce-ccm.labels" . }}
app.kubernetes.io/component: manager
{{- end }}

{{- define "gce-ccm.autoscalerLabels" -}}
{{ include "gce-ccm.labels" . }}
app.kubernetes.io/component: autoscaler
{{- end }}

{{- define "gce-ccm.image" -}}
{{ required "No image is published. Build one as docs/install.md says, and pass --set image=NAME:TAG." .Values.image | quote }}
{{- end }}

{{- define "gce-ccm.port" -}}
{{ ternary .Values.dryRunSecurePort .Values.securePort .Values.dryRun | int }}
{{- end }}

{{- define "gce-ccm.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end }}
