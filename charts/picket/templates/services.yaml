{{- $self := list . "control-plane" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "picket.metadata" $self | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "picket.selector" $self | nindent 4 }}
  ports:
    - {name: api, port: 7411, targetPort: api, appProtocol: https}
    - {name: grpc, port: 7412, targetPort: grpc, appProtocol: tls}
---
# Apart, so that a load balancer never exposes what needs no token.
apiVersion: v1
kind: Service
metadata: {{- include "picket.metadata" (list . "internal") | nindent 2 }}
spec:
  selector: {{- include "picket.selector" $self | nindent 4 }}
  ports:
    - {name: admission, port: 443, targetPort: admission, appProtocol: https}
    - {name: metrics, port: 7419, targetPort: metrics}
{{- with .Values.ingress }}{{ if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "picket.metadata" $self | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote .host }}]
      {{- with .tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: {{ include "picket.name" $ }}, port: {name: api}}}}
{{- end }}{{ end }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "picket.metadata" $self | nindent 2 }}
  {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "picket.selector" (list . "internal") | nindent 6 }}
  endpoints: [{port: metrics}]
{{- end }}
