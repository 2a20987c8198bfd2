# Configuration for shunt: see shunt.yaml(5), or run `shunt help settings`.
#
# As it stands, this file enforces nothing: with no circuit, shunt only discovers what this host
# calls, which `shunt top` shows. After a change, run `shunt check` on it, then `shunt reload`.

#interfaces: [eth0]           # by default, those that the targets' traffic uses
#metrics: 127.0.0.1:9464      # for Prometheus
#socket-group: adm            # who may use the commands, besides root

# What this host calls.
upstreams:
#  payments:
#    targets: [10.0.0.7:8080, 10.0.0.8:8080]
#    mode: observe            # count what would be refused; remove this line to enforce
#    failures: 3              # open an endpoint's breaker after 3 failures in a row
#    open-for: 30s
#    timeout: 2s
#    max-inflight: 64
#  database:
#    targets: db.internal:5432
#    max-connections: 200

# What this host serves.
services:
#  web:
#    targets: [":80"]
#    target-latency: 100ms    # shed what it takes to keep admitted requests this fast
#    client-rate: 100/s
#    exempt: [10.0.9.0/24]
#    exempt-paths: [/health]
