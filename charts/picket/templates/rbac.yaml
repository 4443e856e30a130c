{{- $self := list . "control-plane" }}
{{- $name := include "picket.name" . }}
{{- $made := include "picket.made" . | fromJson }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace) | toJson }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "picket.metadata" $self | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "picket.host" . }}
  labels: {{- include "picket.labels" $self | nindent 4 }}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  {{- if .Values.reconcile }}
  {{- $kinds := list "teams" "publishers" "mcpservers" "profiles" "webhooks" "teampublishers" "teammcpservers" "teamprofiles" }}
  - {apiGroups: [picket.dev], resources: {{ toJson $kinds }}, verbs: [list, watch]}
  - {apiGroups: [picket.dev], resources: [{{ join "/status, " $kinds }}/status], verbs: [patch]}
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [{{ join ".picket.dev, " $kinds }}.picket.dev]
    verbs: [get]
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  {{- end }}
  {{- if $made.ca }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ include "picket.host" . }}]
    verbs: [get, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "picket.host" . }}
  labels: {{- include "picket.labels" $self | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "picket.host" . }}}
subjects: {{ $subjects }}
{{- if $made }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "picket.metadata" $self | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: {{ values $made | sortAlpha | toJson }}, verbs: [get]}
  # Kubernetes cannot limit this by name.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "picket.metadata" $self | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: {{ $subjects }}
{{- end }}
