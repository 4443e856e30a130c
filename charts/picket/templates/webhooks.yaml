{{- define "picket.webhookMetadata" -}}
name: {{ include "picket.host" . }}
labels: {{- include "picket.labels" (list . "control-plane") | nindent 2 }}
{{- if .Values.tls.certManager.enabled }}
annotations: {cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "picket.name" . }}}
{{- end }}
{{- end }}

{{- define "picket.webhook" -}}
name: {{ last . }}.picket.dev
admissionReviewVersions: [v1]
sideEffects: None
timeoutSeconds: 10
clientConfig:
  service: {namespace: {{ (first .).Release.Namespace | quote }}, name: {{ include "picket.name" (first .) }}-internal, path: /{{ last . }}}
{{- end }}

{{- if .Values.injector.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- include "picket.webhookMetadata" . | nindent 2 }}
webhooks:
  {{- range $path, $values := dict "inject" "In, values: [enabled]" "inject-locked" "In, values: [locked]" "mislabelled" "NotIn, values: [enabled, locked, disabled]" }}
  - {{ include "picket.webhook" (list $ $path) | indent 4 | trim }}
    failurePolicy: Fail
    # A container that a later webhook adds is checked too.
    reinvocationPolicy: IfNeeded
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
    namespaceSelector:
      matchExpressions:
        - {key: picket.dev/inject, operator: Exists}
        - {key: picket.dev/inject, operator: {{ $values }}}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
    matchConditions:
      - name: not-pickets-own
        expression: >-
          request.namespace != '{{ $.Release.Namespace }}' || !has(object.metadata.labels) ||
          !object.metadata.labels.exists(key, key == 'app.kubernetes.io/name' && object.metadata.labels[key] == 'picket')
  {{- end }}
{{- end }}
{{- if .Values.reconcile }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{- include "picket.webhookMetadata" . | nindent 2 }}
webhooks:
  - {{ include "picket.webhook" (list . "validate") | indent 4 | trim }}
    # What gets in while Picket is down is given a status instead.
    failurePolicy: Ignore
    rules: [{apiGroups: [picket.dev], apiVersions: [v1], resources: ["*"], operations: [CREATE, UPDATE]}]
{{- end }}
