# Unit tests of the chart's alerts, for `promtool test rules`.
rule_files: [chart/files/alerts.yaml]
tests:
  - name: a lasting path failure fires one alert, and a short one none
    interval: 1m
    input_series:
      - series: http01_proxy_operator_path_verified{vip="192.0.2.100"}
        values: 0x40
      - series: http01_proxy_operator_path_verified{vip="2001:db8::100"}
        values: 1x30 0x5 1x5
      - series: http01_proxy_operator_condition{type="Degraded", status="True", reason="IngressDown"}
        values: 1x40
    alert_rule_test:
      - {alertname: HTTP01ProxyPathFailing, eval_time: 9m}
      - {alertname: HTTP01ProxyDegraded, eval_time: 35m}
      - alertname: HTTP01ProxyPathFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, vip: 192.0.2.100}
            exp_annotations:
              summary: A challenge to 192.0.2.100 does not reach the ingress, so the API's certificate cannot be renewed.
              runbook_url: docs/troubleshooting.md#the-path-fails

  - name: a VIP may move, but not vanish
    interval: 1m
    input_series:
      - series: http01_proxy_vip_held{vip="192.0.2.100", pod="a"}
        values: 1x4 0x35
      - series: http01_proxy_vip_held{vip="192.0.2.100", pod="b"}
        values: 0x4 1x15 0x20
    alert_rule_test:
      - {alertname: HTTP01ProxyVIPNotHeld, eval_time: 20m}
      - alertname: HTTP01ProxyVIPNotHeld
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, vip: 192.0.2.100}
            exp_annotations:
              summary: No node with an agent holds the API VIP 192.0.2.100.
              runbook_url: docs/troubleshooting.md#no-agent-holds-a-vip

  - name: steady drops fire, and one burst does not
    interval: 1m
    input_series:
      - series: http01_proxy_guard_drops_total{hook="tc", budget="total"}
        values: 0+600x20
      - series: http01_proxy_guard_drops_total{hook="tc", budget="source"}
        values: 0 5000x20
    alert_rule_test:
      - alertname: HTTP01ProxyGuardDropping
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: info, budget: total}
            exp_annotations:
              summary: The flood guard keeps dropping connections that exceed the total budget.
              runbook_url: docs/troubleshooting.md#the-guard-is-dropping

  - name: agents that never start are noticed
    interval: 1m
    input_series:
      - series: http01_proxy_operator_condition{type="Degraded", status="True", reason="PodsRefused"}
        values: 1x40
    alert_rule_test:
      - alertname: HTTP01ProxyDegraded
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, reason: PodsRefused}
            exp_annotations:
              summary: The HTTP01Proxy is degraded, with reason PodsRefused.
              runbook_url: docs/troubleshooting.md#the-agents-do-not-run
