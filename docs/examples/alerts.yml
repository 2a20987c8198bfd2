# Prometheus alert rules for shunt, scraped as job "shunt". The thresholds are a starting point.
groups:
  - name: shunt
    rules:
      - alert: ShuntDown
        expr: up{job="shunt"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "shunt on {{ $labels.instance }} does not answer"
          description: >-
            After a crash, rate limits and trips hold, but breakers, bulkheads, timeouts and
            shedding do not. Run `shunt status` there.

      - alert: ShuntBreakerOpen
        expr: sum without (state) (shunt_endpoints{state=~"open|half-open"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} endpoints of {{ $labels.circuit }} have not recovered"
          description: "`shunt status {{ $labels.circuit }}` on {{ $labels.instance }} gives the cause."

      - alert: ShuntCircuitDown
        expr: >-
          sum without (state) (shunt_endpoints{state=~"open|half-open"})
          == sum without (state) (shunt_endpoints) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Every endpoint of {{ $labels.circuit }} is failing"

      - alert: ShuntBreakerFlapping
        expr: increase(shunt_breaker_openings_total[15m]) > 20
        labels: {severity: warning}
        annotations:
          summary: "Breakers of {{ $labels.circuit }} keep opening"
          description: "See `shunt events`. If recovery brings the overload back, set `ramp`."

      - alert: ShuntRefusingCalls
        expr: >-
          rate(shunt_refused_total{reason=~"rate|connect-rate|max-connections|max-inflight|shed"}[5m])
          > ignoring (reason) group_left 0.05 * rate(shunt_admitted_total[5m])
          and on (instance, circuit) shunt_circuit_info{mode="enforce"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.circuit }} refuses over 1 call for each 20 admitted: {{ $labels.reason }}"

      - alert: ShuntOverrideForgotten
        expr: shunt_endpoints{state=~"forced-.*"} > 0
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.circuit }} has been {{ $labels.state }} for hours"
          description: "`shunt reset {{ $labels.circuit }}` ends it."

      - alert: ShuntFlowTableFull
        expr: increase(shunt_untracked_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Connections of {{ $labels.circuit }} pass unwatched; raise max-flows"

      - alert: ShuntFleetUnreachable
        expr: shunt_fleet_connected == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use the fleet's server, so its shares are frozen"

      - alert: ShuntNeedsAttention
        expr: shunt_warnings + shunt_drift > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "`shunt status` on {{ $labels.instance }} shows warnings or unsaved changes"
