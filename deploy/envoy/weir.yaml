# Rules for the two Envoy examples in this folder.

check: {}   # 127.0.0.1:8081, for callers on loopback
rules:
  - name: everyone
    limit: 100/m
  - name: login
    match: POST /login
    limit: 5/m
    ban: 10m
  - name: api
    match: /api/**
    key: header:X-Api-Key
    limit: 10/m
