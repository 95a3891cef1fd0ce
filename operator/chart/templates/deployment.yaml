apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "http01-proxy.metadata" (list "operator" .Release.Namespace) | nindent 2 }}
spec:
  replicas: {{ .Values.operator.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/name: http01-proxy-operator
  template:
    metadata:
      labels:
        {{- include "http01-proxy.labels" "operator" | nindent 8 }}
    spec:
      serviceAccountName: http01-proxy-operator
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ include "http01-proxy.secret-name" . | quote }}
        {{- end }}
      {{- end }}
      {{- with .Values.operator.nodeSelector }}
      nodeSelector:
        {{- include "http01-proxy.strings" . | nindent 8 }}
      {{- end }}
      {{- with .Values.operator.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: operator
          image: {{ include "http01-proxy.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [proxy-operator, run]
          args:
            - --namespace={{ .Release.Namespace }}
            - --agent-pull-policy={{ .Values.image.pullPolicy }}
            {{- range .Values.image.pullSecrets }}
            - --agent-pull-secret={{ include "http01-proxy.secret-name" . }}
            {{- end }}
            - --agent-security-profile={{ include "http01-proxy.security-profile" . }}
            - --path-check-interval={{ .Values.operator.pathCheckIntervalSeconds }}
            - --log-level={{ .Values.operator.logLevel }}
            - --log-format={{ .Values.operator.logFormat }}
          env:
            - name: RELATED_IMAGE_CERT_MANAGER_HTTP01PROXY
              value: {{ include "http01-proxy.image" . | quote }}
            {{- if kindIs "map" .Values.operator.env }}
            {{- range $name, $value := .Values.operator.env }}
            - name: {{ quote $name }}
              value: {{ include "http01-proxy.text" $value | quote }}
            {{- end }}
            {{- else if .Values.operator.env }}
            {{- toYaml .Values.operator.env | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: 8085
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
          resources:
            {{- toYaml .Values.operator.resources | nindent 12 }}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          terminationMessagePolicy: FallbackToLogsOnError
