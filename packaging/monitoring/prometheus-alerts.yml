# Prometheus alert rules for manyshake. Name this file under `rule_files` in prometheus.yml.
groups:
  - name: manyshake
    rules:
      - alert: ManyshakeDown
        expr: up == 0 and on (job, instance) max_over_time(manyshake_build_info[1h])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer on its admin port"
      - alert: ManyshakeSiteFailing
        expr: |
          sum without (status) (rate(manyshake_site_requests_total{status="5xx"}[5m]))
            > 0.05 * sum without (status) (rate(manyshake_site_requests_total[5m]))
          and sum without (status) (increase(manyshake_site_requests_total{status="5xx"}[5m])) >= 5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Over 5 % of the requests to {{ $labels.site }} get a 5xx"
      - alert: ManyshakeSiteSlow
        expr: histogram_quantile(0.9, rate(manyshake_site_request_duration_seconds_bucket[5m])) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A tenth of the requests to {{ $labels.site }} take over 2.5 s"
      - alert: ManyshakeBackendDown
        expr: manyshake_backend_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The backend {{ $labels.backend }} is down"
      # Not one that has never served, as ::1 of a backend on localhost.
      - alert: ManyshakeAddressDown
        expr: |
          manyshake_backend_down_since_timestamp_seconds
          and on (instance, backend) manyshake_backend_up == 1
          and on (instance, backend, address) manyshake_backend_requests_total{status="2xx"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.address }} of {{ $labels.backend }} is down: {{ $labels.cause }}"
      - alert: ManyshakeBackendQueueing
        expr: min_over_time(manyshake_backend_queued_requests[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Requests keep waiting for the max_requests of {{ $labels.backend }}"
      # Not the causes that scanners bring to any open port.
      - alert: ManyshakeClientsRefused
        expr: |
          rate(manyshake_handshake_failures_total{cause=~"(client|alert|no_shared)_.*|protocol_version|unknown_name|.*proxy.*|internal_error"}[5m])
            > on (instance) group_left 0.25 * sum by (instance) (rate(manyshake_handshakes_total[5m])) + 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Many handshakes fail: {{ $labels.cause }}"
      - alert: ManyshakeOverloaded
        expr: |
          rate(manyshake_refused_connections_total[5m]) + rate(manyshake_refused_requests_total[5m])
            + sum without (reason, cause) (rate(manyshake_handshake_failures_total{reason=~"evicted|too_many_handshakes|signing_queue_full"}[5m]))
            > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} turns clients away at one of its limits"
      - alert: ManyshakeMemoryShort
        expr: manyshake_memory_bytes > 0.9 * manyshake_memory_limit_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near limits.memory"
      - alert: ManyshakeReloadFailed
        expr: manyshake_configuration_stale == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs on its old settings or keys; its status page says why"
      - alert: ManyshakeUpgradeFailed
        expr: manyshake_last_upgrade_successful == 0
        labels: {severity: warning}
        annotations:
          summary: "The new process of {{ $labels.instance }} did not start"
      - alert: ManyshakeCertificateExpiring
        expr: manyshake_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.name }} expires within 14 days"
      - alert: ManyshakeCertificateExpired
        expr: manyshake_certificate_expiry_timestamp_seconds < time()
        labels: {severity: critical}
        annotations:
          summary: "The certificate of {{ $labels.name }} has expired"
      - alert: ManyshakeCertificateMadeUp
        expr: manyshake_certificate_made_up == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} has a made-up certificate, which no client trusts"
      - alert: ManyshakeAcmeFailing
        expr: increase(manyshake_acme_failures_total[6h]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot get a certificate; its status page says why"
      - alert: ManyshakeCrlExpiring
        expr: manyshake_client_crl_expiry_timestamp_seconds - time() < 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.file }} expires within a day, and its clients will be refused"
      - alert: ManyshakeProviderFaults
        expr: increase(manyshake_provider_faults_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The provider {{ $labels.provider }} has failed"
      - alert: ManyshakeAccessLogDropping
        expr: increase(manyshake_access_log_dropped_lines_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The access log of {{ $labels.instance }} loses lines"
      - alert: ManyshakePanics
        expr: increase(manyshake_panics_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A bug has ended a connection of {{ $labels.instance }}; its log has the details"
