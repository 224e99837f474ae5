{{/* The manager's command line, as a YAML list. */}}
{{- define "gce-ccm.args" -}}
- --cloud-provider=gce
- --cloud-config=/etc/gce-ccm/cloud/gce.conf
- --kubeconfig=/etc/gce-ccm/kube/kubeconfig
- --controllers={{ include "gce-ccm.controllers" . }}
{{- include "gce-ccm.podNetworkArgs" . }}
- --secure-port={{ include "gce-ccm.port" . }}
{{- if not (or .Values.metrics.expose .Values.metrics.podMonitor) }}
- --bind-address=127.0.0.1
{{- end }}
{{- if .Values.dryRun }}
- --dry-run
{{- end }}
{{- if .Values.outOfServiceTaint }}
- --out-of-service-taint
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}
