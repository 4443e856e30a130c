{{- if .Values.reader.enabled }}
{{- $self := list . "reader" }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "picket.metadata" $self | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "picket.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "picket.labels" $self | nindent 8 }}
    spec:
      {{- include "picket.pod" (list . 7411) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: reader
          image: {{ include "picket.image" (list . "picket") | quote }}
          {{- include "picket.container" . | nindent 10 }}
          args:
            - reader
            - --secrets-dir=/run/picket/secrets
            {{- range .Values.reader.allowPrivate }}
            - --allow-private={{ . }}
            {{- end }}
          env: {{- include "picket.client" $self | nindent 12 }}
          resources: {{ toJson .Values.reader.resources }}
          volumeMounts:
            - {name: ca, mountPath: /run/picket/ca, readOnly: true}
            {{- range $index, $secret := .Values.reader.secrets }}
            - {name: secret-{{ $index }}, mountPath: /run/picket/secrets/{{ $secret }}, readOnly: true}
            {{- end }}
      volumes:
        {{- include "picket.caVolume" . | nindent 8 }}
        {{- range $index, $secret := .Values.reader.secrets }}
        - {name: secret-{{ $index }}, secret: {secretName: {{ quote $secret }}}}
        {{- end }}
{{- end }}
