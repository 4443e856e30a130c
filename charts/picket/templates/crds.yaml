{{- /* Helm never upgrades what is in a crds folder, so they are here. */}}
{{- if .Values.crds.install }}
{{ .Files.Get "files/crds.yaml" }}
{{- end }}
