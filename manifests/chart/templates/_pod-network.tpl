{{/* Every controller that runs, with commas between: `controllers`, and those that `podNetwork` implies. */}}
{{- define "gce-ccm.controllers" -}}
{{- $names := required "controllers must be a list of controllers' names." (.Values.controllers | default nil) }}
{{- range $names }}
  {{- if has . (list "node-ipam-controller" "node-route-controller") }}
    {{- fail (printf "controllers: %s needs ranges. Remove it, and set podNetwork.mode or podNetwork.routes." .) }}
  {{- end }}
{{- end }}
{{- if ne .Values.podNetwork.mode "none" }}{{ $names = append $names "node-ipam-controller" }}{{ end }}
{{- if .Values.podNetwork.routes }}{{ $names = append $names "node-route-controller" }}{{ end }}
{{- join "," $names }}
{{- end }}

{{/* The flags for `podNetwork`, as YAML list items that each start a line. */}}
{{- define "gce-ccm.podNetworkArgs" -}}
{{- with .Values.podNetwork }}
{{- $allocators := dict "none" "" "aliasRanges" "CloudAllocator" "pool" "RangeAllocator" }}
{{- if not (hasKey $allocators (toString .mode)) }}
  {{- fail (printf "podNetwork.mode: %q is unknown. Choose from none, aliasRanges, pool." (toString .mode)) }}
{{- end }}
{{- if not (kindIs "bool" .routes) }}
  {{- fail "podNetwork.routes must be true or false, without quotes." }}
{{- end }}
{{- $allocator := get $allocators .mode }}
{{- if and (or $allocator .routes) (not .clusterCidrs) }}
  {{- fail "podNetwork.clusterCidrs is empty. Give the range of all Pods, as in --set 'podNetwork.clusterCidrs={10.4.0.0/14}'." }}
{{- end }}
{{- if and .clusterCidrs (not (or $allocator .routes)) }}
  {{- fail "podNetwork.clusterCidrs has no effect alone. Set podNetwork.mode or podNetwork.routes, or remove it." }}
{{- end }}
{{- if and .routes (eq .mode "aliasRanges") }}
  {{- fail "Alias ranges need no routes. Set podNetwork.routes=false, or podNetwork.mode=pool." }}
{{- end }}
{{- if and .routes (not (regexMatch "^[a-z][-a-z0-9]*$" (.clusterName | default "" | toString | trunc 26))) }}
  {{- fail "podNetwork.routes needs podNetwork.clusterName, which starts each route's name: lower-case letters, digits and -, with a letter first. When replacing upstream, give its --cluster-name." }}
{{- end }}
{{- if and (or .nodeMaskSizeIpv4 .nodeMaskSizeIpv6) (ne .mode "pool") }}
  {{- fail "podNetwork.nodeMaskSizeIpv4 and nodeMaskSizeIpv6 apply only to podNetwork.mode=pool. Remove them." }}
{{- end }}
{{- if or $allocator .routes }}
- --configure-cloud-routes={{ .routes }}
{{- if $allocator }}
- --allocate-node-cidrs
- --cidr-allocator-type={{ $allocator }}
{{- end }}
{{- $flags := dict "cluster-name" .clusterName "cluster-cidr" .clusterCidrs "service-cluster-ip-range" .serviceCidrs "node-cidr-mask-size-ipv4" .nodeMaskSizeIpv4 "node-cidr-mask-size-ipv6" .nodeMaskSizeIpv6 }}
{{- range $flag, $value := $flags }}
{{- if $value }}
- {{ printf "--%s=%s" $flag (join "," $value) | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
