interfaces: [eth0, "veth*"]
metrics: 127.0.0.1:9464
fleet: redis://10.0.0.9
upstreams:
  payments: &usual
    targets: [10.0.0.7:8080, "[fd00::7]:8080"]
    failures: 3
    open-for: 30s
    fleet-rate: 100/s
  db:
    <<: *usual
    targets: db.internal:5432
    protocol: postgres
services:
  web: {targets: [":80"], client-rate: 100/s, exempt: [10.0.9.0/24], exempt-paths: [/health]}
