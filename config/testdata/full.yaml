# Every field, none at its default.
gateway:
  listen: ":9090"
  upstream: http://127.0.0.1:3000 # the application
  timeout: 90s
  tls: {cert: cert.pem, key: /etc/weir/key.pem}
check:
  listen: 127.0.0.1:9091
  callers: [loopback, 10.0.0.0/8]
admin:
  listen: 0.0.0.0:9092
  token: ${TEST_TOKEN}

store:
  redis: redis://:${TEST_TOKEN}$x@127.0.0.1:6379/2
  prefix: shop
  timeout: 100ms
  on_failure: allow
  max_memory: 1.5GB
  state_file: state/bans.json

client:
  trusted_proxies: private
  header: CF-Connecting-IP
  ipv6_prefix: 56

allow: [192.0.2.1, "2001:db8::/32"]
deny:
  - 198.51.100.0/24
  - ::1
headers: both
cors_origins: https://app.example.com

rules:
  - name: items
    match: GET /items/{id}
    except: [/items/free, /static/**]
    when: {query: {s: "*"}, header: {X-Version: 1.10}}
    unless:
      - ip: 192.0.2.0/24
      - {cookie: {admin: yes}, value: {plan: gold}}
    key: [ip, "param:id"]
    limit: [10/10s, 100/h]
    algorithm: bucket
    burst: 5
    cost: 2
    ban: [5m, 1h]
    forget: 7d
    on_failure: deny
    shadow: true
    response:
      status: 406
      content_type: text/html; charset=utf-8
      body: |
        <p>访问过于频繁</p>
        # not a comment

  - name: login
    count: {match: POST /login, status: [401, 403]}
    limit: 5/5m
    concurrency: {max: 8, queue: 32, wait: 2s}

  - name: sms
    direct: true
    key: value:phone
    limit: 1/m
