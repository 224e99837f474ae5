{{/* The control-plane nodes, whose service account holds the IAM roles. */}}
{{- define "gce-ccm.affinity" -}}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        {{- range .Values.nodeRoleLabels }}
        - matchExpressions:
            - key: {{ quote . }}
              operator: Exists
        {{- end }}
{{- end }}

{{/* gce.conf and the user's own mounts, as YAML list items. */}}
{{- define "gce-ccm.sharedMounts" -}}
- { name: cloud-config, mountPath: /etc/gce-ccm/cloud{{ if .Values.cloudConfig.hostPath }}/gce.conf{{ end }}, readOnly: true }
{{- with .Values.extraVolumeMounts }}
{{- toYaml . | nindent 0 }}
{{- end }}
{{- end }}

{{/* The volumes behind those mounts. */}}
{{- define "gce-ccm.sharedVolumes" -}}
- name: cloud-config
  {{- if .Values.cloudConfig.hostPath }}
  hostPath:
    path: {{ quote .Values.cloudConfig.hostPath }}
    type: File
  {{- else if .Values.cloudConfig.secretName }}
  secret:
    secretName: {{ quote .Values.cloudConfig.secretName }}
    items: [{ key: gce.conf, path: gce.conf }]
  {{- else }}
  configMap:
    name: {{ include "gce-ccm.name" . }}
    items: [{ key: gce.conf, path: gce.conf }]
  {{- end }}
{{- with .Values.extraVolumes }}
{{- toYaml . | nindent 0 }}
{{- end }}
{{- end }}
