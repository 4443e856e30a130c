{{- $name := include "picket.name" . }}
{{- $self := list . "control-plane" }}
{{- $made := include "picket.made" . | fromJson }}
{{- $any := include "picket.anyAddress" . | replace "::" "[::]" }}
{{- $tls := ternary "/run/picket/tls" "/run/picket/made" .Values.tls.certManager.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "picket.metadata" $self | nindent 2 }}
spec:
  replicas: {{ .Values.controlPlane.replicas }}
  selector:
    matchLabels: {{- include "picket.selector" $self | nindent 6 }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {{- include "picket.labels" $self | nindent 8 }}
        {{- include "picket.unmeshedLabels" . | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: control-plane
        checksum/injector: {{ include "picket.injector" . | sha256sum }}
        {{- $annotations := include "picket.unmeshedAnnotations" . | fromYaml }}
        {{- $_ := set $annotations "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" "home,made" }}
        {{- mergeOverwrite $annotations .Values.controlPlane.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "picket.pod" (list . 7411) | nindent 6 }}
      serviceAccountName: {{ $name }}
      {{- with .Values.controlPlane.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "picket.selector" $self | nindent 14 }}
        {{- end }}
      {{- if $made }}
      initContainers:
        - name: prepare
          image: {{ include "picket.image" (list . "picket") | quote }}
          {{- include "picket.container" . | nindent 10 }}
          args:
            - kube
            - prepare
            - --out=/run/picket/made
            {{- range $flag, $secret := $made }}
            - --{{ $flag }}={{ $secret }}
            {{- end }}
            {{- if $made.ca }}
            {{- range include "picket.hosts" . | splitList "," | concat (list "127.0.0.1") }}
            - --host={{ . }}
            {{- end }}
            {{- end }}
          resources: {{ toJson .Values.controlPlane.resources }}
          volumeMounts:
            - {name: made, mountPath: /run/picket/made}
      {{- end }}
      containers:
        - name: control-plane
          image: {{ include "picket.image" (list . "picket") | quote }}
          {{- include "picket.container" . | nindent 10 }}
          args:
            - serve
            - --api={{ $any }}:7411
            - --grpc={{ $any }}:7412
            - --admission={{ $any }}:7413
            - --metrics-listen={{ $any }}:7419
            - --tls-cert={{ $tls }}/tls.crt
            - --tls-key={{ $tls }}/tls.key
            - --wrapping-key-file=/run/picket/{{ ternary "made" "key" (hasKey $made "key") }}/wrapping.key
            - --wait-for-database=5m
            - --intake={{ .Values.intake }}
            - --service-account-audience={{ .Values.injector.audience }}
            - --injector-config=/run/picket/injector/injector.yaml
            {{- if .Values.secrets.previousWrappingKey }}
            - --previous-wrapping-key-file=/run/picket/previous-key/wrapping.key
            {{- end }}
            {{- if .Values.secrets.webhooks }}
            - --webhook-secrets-dir=/run/picket/webhooks
            {{- end }}
            {{- if $made.ca }}
            - --admission-configuration={{ include "picket.host" . }}
            - --admission-ca=/run/picket/made/ca.crt
            {{- end }}
            {{- if .Values.reconcile }}
            - --reconcile
            {{- end }}
            {{- range .Values.controlPlane.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: PICKET_DIR, value: /run/picket/home/picket}
            # These two are for `kubectl exec`.
            - {name: PICKET_API_URL, value: "https://localhost:7411"}
            - {name: PICKET_API_CA, value: {{ $tls }}/ca.crt}
            - name: PICKET_TOKEN
              valueFrom: {secretKeyRef: {name: {{ include "picket.secret" (list . "admin") | quote }}, key: token}}
            {{- if .Values.reader.enabled }}
            - name: PICKET_READER_TOKEN
              valueFrom: {secretKeyRef: {name: {{ include "picket.secret" (list . "reader") | quote }}, key: token}}
            {{- end }}
            {{- with .Values.postgres.existingSecret }}
            - name: PICKET_DATABASE_URL
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: url}}
            {{- else }}
            - {name: PICKET_DATABASE_URL, value: "postgres://picket@{{ $name }}-postgres.{{ .Release.Namespace }}.svc/postgres"}
            - name: PGPASSWORD
              valueFrom: {secretKeyRef: {name: {{ $made.postgres }}, key: password}}
            {{- end }}
            {{- if .Values.postgres.caSecret }}
            - {name: PGSSLROOTCERT, value: /run/picket/postgres-ca/ca.crt}
            - {name: PGSSLMODE, value: verify-full}
            {{- end }}
            {{- with .Values.controlPlane.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: api, containerPort: 7411}
            - {name: grpc, containerPort: 7412}
            - {name: admission, containerPort: 7413}
            - {name: metrics, containerPort: 7419}
          # A migration may take a while.
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 1, failureThreshold: 900}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 3, periodSeconds: 5}
          # It serves on until every node has taken it out of the Service.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          resources: {{ toJson .Values.controlPlane.resources }}
          volumeMounts:
            - {name: home, mountPath: /run/picket/home}
            - {name: made, mountPath: /run/picket/made, readOnly: true}
            - {name: injector, mountPath: /run/picket/injector, readOnly: true}
            {{- $secrets := dict "key" .Values.secrets.wrappingKey "previous-key" .Values.secrets.previousWrappingKey "webhooks" .Values.secrets.webhooks "tls" (ternary (print $name "-tls") "" .Values.tls.certManager.enabled) }}
            {{- range $volume, $secret := $secrets }}{{ if $secret }}
            - {name: {{ $volume }}, mountPath: /run/picket/{{ $volume }}, readOnly: true}
            {{- end }}{{ end }}
            {{- if .Values.postgres.caSecret }}
            - {name: postgres-ca, mountPath: /run/picket/postgres-ca, readOnly: true}
            {{- end }}
            {{- with .Values.controlPlane.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: home, emptyDir: {medium: Memory}}
        - {name: made, emptyDir: {medium: Memory}}
        - {name: injector, configMap: {name: {{ $name }}-injector}}
        {{- range $volume, $secret := $secrets }}{{ if $secret }}
        - {name: {{ $volume }}, secret: {secretName: {{ quote $secret }}}}
        {{- end }}{{ end }}
        {{- with .Values.postgres.caSecret }}
        - {name: postgres-ca, secret: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}}
        {{- end }}
        {{- with .Values.controlPlane.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "picket.metadata" $self | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "picket.selector" $self | nindent 6 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "picket.metadata" (list . "injector") | nindent 2 }}
data:
  injector.yaml: | {{- include "picket.injector" . | nindent 4 }}
