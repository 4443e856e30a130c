{{- if .Values.networkPolicy.enabled }}
{{- $self := list . "control-plane" }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "picket.metadata" $self | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "picket.selector" $self | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # Sidecars may be anywhere, and no selector names the API server.
    - ports: [{port: grpc}, {port: admission}]
    - ports: [{port: metrics}]
      from: [{namespaceSelector: {}}]
    - ports: [{port: api}]
      {{- if or .Values.networkPolicy.apiFrom (not .Values.ingress.enabled) }}
      from: {{ prepend .Values.networkPolicy.apiFrom (dict "podSelector" dict) | toJson }}
      {{- end }}
{{- if .Values.reader.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "picket.metadata" (list . "reader") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "picket.selector" (list . "reader") | nindent 6 }}
  policyTypes: [Ingress]
{{- end }}
{{- if not .Values.postgres.existingSecret }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "picket.metadata" (list . "postgres") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "picket.selector" (list . "postgres") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: postgres}]
      from:
        - podSelector:
            matchLabels: {{- include "picket.selector" $self | nindent 14 }}
{{- end }}
{{- end }}
