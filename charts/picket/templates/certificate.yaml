{{- if .Values.tls.certManager.enabled }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "picket.metadata" (list . "control-plane") | nindent 2 }}
spec:
  secretName: {{ include "picket.caSecret" . }}
  issuerRef: {{ toJson .Values.tls.certManager.issuerRef }}
  dnsNames: {{ include "picket.hosts" . | splitList "," | toJson }}
  ipAddresses: [127.0.0.1]
  privateKey: {algorithm: ECDSA, encoding: PKCS8, rotationPolicy: Always}
  usages: [digital signature, server auth]
{{- end }}
