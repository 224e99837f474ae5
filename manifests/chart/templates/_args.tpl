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
{{- with .Values.loadBalancers }}
{{- if not (has .design (list "auto" "endpoints" "classic")) }}
{{- fail "loadBalancers.design must be auto, endpoints or classic" }}
{{- end }}
{{- if ne .design "auto" }}
- --load-balancer-design={{ .design }}
{{- end }}
{{- if eq (toString .serveGkeServices) "true" }}
- --serve-gke-services
{{- end }}
{{- with .healthCheckPort }}
- {{ print "--load-balancer-health-check-port=" . | quote }}
{{- end }}
{{- with .healthCheckPath }}
- {{ print "--load-balancer-health-check-path=" . | quote }}
{{- end }}
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{/* The controllers that a `--controllers` in `extraArgs` turns off, by full name, with commas between. */}}
{{- define "gce-ccm.turnedOff" -}}
{{- $lists := regexFindAll "(?m)^--controllers[=\n].*" (join "\n" .Values.extraArgs) -1 }}
{{- $entries := regexSplit "[=,\"[:space:]]+" (join "," $lists) -1 }}
{{- range $name, $alias := (.Files.Get "needs.yaml" | fromYaml).aliases }}
  {{- if or (has (print "-" $name) $entries) (has (print "-" $alias) $entries) }}{{ $name }},{{ end }}
{{- end }}
{{- end }}

{{/* The autoscaler server's command line, as a YAML list. */}}
{{- define "gce-ccm.autoscalerArgs" -}}
- autoscaler
- --cloud-config=/etc/gce-ccm/cloud/gce.conf
- --listen=:8086
- --secure-port=10278
- --grpc-cert-file=/etc/gce-ccm/grpc/tls.crt
- --grpc-key-file=/etc/gce-ccm/grpc/tls.key
- --grpc-client-ca-file=/etc/gce-ccm/grpc/ca.crt
{{- if .Values.dryRun }}
- --dry-run
{{- end }}
{{- with .Values.autoscaler }}
{{- range .groups }}
{{- include "gce-ccm.checkGroup" (list "groups" "id" .) }}
- {{ printf "--nodes=%v:%v:%v" (.min | default 0) .max .id | quote }}
{{- end }}
{{- range .discovery }}
{{- include "gce-ccm.checkGroup" (list "discovery" "namePrefix" .) }}
- {{ printf "--node-group-auto-discovery=mig:namePrefix=%v,min=%v,max=%v" .namePrefix (.min | default 0) .max | quote }}
{{- end }}
{{- if .spotinst.secretName }}
- {{ print "--spotinst-flavour=" .spotinst.flavour | quote }}
{{- end }}
{{- range .extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes a list's name, the key that names a group in it, and an entry. A misspelt `min` must not read as 0. */}}
{{- define "gce-ccm.checkGroup" -}}
{{- $key := index . 1 }}
{{- $entry := index . 2 }}
{{- $fault := printf "autoscaler.%s: %s is not valid. Give %s, max and optionally min, with whole numbers as limits." (first .) (toJson $entry) $key }}
{{- if not (kindIs "map" $entry) }}{{ fail $fault }}{{ end }}
{{- $limits := printf "%v:%v" ($entry.min | default 0) $entry.max }}
{{- if or (omit $entry $key "min" "max") (not (get $entry $key)) (not (regexMatch "^[0-9]+:[0-9]+$" $limits)) }}
  {{- fail $fault }}
{{- end }}
{{- end }}
