{{- $source := .Values.cloudConfig }}
{{- if and $source.secretName $source.hostPath }}
  {{- fail "cloudConfig.secretName and cloudConfig.hostPath both name a gce.conf. Set only one." }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gce-ccm.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gce-ccm.labels" . | nindent 4 }}
data:
  {{- if not (or $source.secretName $source.hostPath) }}
  {{- dict "gce.conf" $source.text | toYaml | nindent 2 }}
  {{- end }}
  # The Pod's own token, sent straight to an API server: the Service's address may not work yet.
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: local
    contexts:
      - name: local
        context: { cluster: local, user: pod }
    clusters:
      - name: local
        cluster:
          server: {{ printf "https://%s:%d" .Values.apiServer.host (int .Values.apiServer.port) | quote }}
          tls-server-name: {{ quote .Values.apiServer.tlsServerName }}
          certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    users:
      - name: pod
        user:
          tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
