{{- if .Values.metrics.podMonitor }}
{{- $scraper := printf "%s-metrics" (include "gce-ccm.name" .) }}
{{- $needs := list (dict "path" "/metrics" "verbs" (list "get")) }}
{{- include "gce-ccm.account" (dict "root" . "name" $scraper "needs" $needs) }}
---
# A PodMonitor takes its token only from a Secret.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: {{ $scraper }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gce-ccm.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ $scraper }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "gce-ccm.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- merge (include "gce-ccm.labels" . | fromYaml) .Values.metrics.labels | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  # Selects the manager and the autoscaler server, which both call their secure port "https".
  selector:
    matchLabels: {{- include "gce-ccm.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: https
      scheme: https
      authorization:
        credentials: { name: {{ $scraper }}, key: token }
      # The certificate is self-signed anew at each start.
      tlsConfig:
        insecureSkipVerify: true
{{- end }}
