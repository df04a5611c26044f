{{- if .Values.shared }}
{{- $folders := list "rbac/scheduler.yaml" "rbac/tenants.yaml" "admission/*.yaml" "flow-control/*.yaml" }}
{{- if .Values.podCreator }}{{ $folders = append $folders "rbac/pod-creator.yaml" }}{{ end }}
{{- if dig "plugins" "args" "provisioning" "enabled" false .Values.config }}
{{- $folders = append $folders "rbac/provisioning.yaml" }}
{{- end }}
{{- if .Values.routing }}{{ $folders = append $folders "routing/*.yaml" }}{{ end }}
{{- $maxSize := dig "gangs" "maxSize" 10000 .Values.config | int | toString }}
{{- $beta := semverCompare "<1.36.0-0" .Capabilities.KubeVersion.Version }}
{{- range $folders }}
{{- range $path, $_ := $.Files.Glob . }}
{{- $text := $.Files.Get $path | replace "muster-system" $.Release.Namespace }}
{{- if and $beta (hasPrefix "routing/" $path) }}
{{- $text = replace "admissionregistration.k8s.io/v1" "admissionregistration.k8s.io/v1beta1" $text }}
{{- end }}
---
{{ if eq $path "admission/gangs.yaml" }}{{ replace "10000" $maxSize $text }}{{ else }}{{ $text }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
