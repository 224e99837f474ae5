{{- $table := get (.Files.Get "needs.yaml" | fromYaml) (ternary "dryRun" "acting" .Values.dryRun) }}
{{- $needs := $table.always }}
{{- $off := include "gce-ccm.turnedOff" . | splitList "," }}
{{- range include "gce-ccm.controllers" . | splitList "," }}
  {{- if not (hasKey $table.controllers .) }}
    {{- fail (printf "controllers: %q is unknown. Choose from %s." . (keys $table.controllers | sortAlpha | join ", ")) }}
  {{- end }}
  {{- if not (has . $off) }}{{ $needs = concat $needs (get $table.controllers .) }}{{ end }}
{{- end }}
{{- include "gce-ccm.account" (dict "root" . "name" (include "gce-ccm.name" .) "needs" $needs) }}
