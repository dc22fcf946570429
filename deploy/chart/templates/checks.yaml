{{- $options := .Values.options }}
{{- $flows := pick $options "consul-agent" "transcode-grpc" }}
{{- range $option, $url := $options }}
{{- if regexMatch "^(to|from)-" $option }}
{{- $_ := set $flows $option $url }}
{{- end }}
{{- end }}
{{- if not (values $flows | compact) }}
{{- fail "name a flow, such as: --set options.to-eureka=http://eureka:8761/eureka" }}
{{- end }}
{{- if contains "$(" (index $options "consul-agent" | default "") }}
{{- fail "options.consul-agent must be the same agent for every replica, since its records live on that one agent: do not build it from a variable" }}
{{- end }}
{{- range $option, $value := $flows }}
{{- if regexMatch "://[^/,]*@" (toString $value) }}
{{- fail (printf "options.%s holds credentials, which anyone who can read the Deployment would see: move them to secret.files" $option) }}
{{- end }}
{{- end }}
{{- if and $options.namespace (not $options.owner) }}
{{- fail "options.namespace needs options.owner, a name that is unique among the clusters that share a registry: a Role cannot read the cluster's identity" }}
{{- end }}
{{- if eq (toString .Values.enabled) "false" }}
{{- fail "enabled: false works only in a parent chart, whose dependency on this one has it as its condition" }}
{{- end }}
