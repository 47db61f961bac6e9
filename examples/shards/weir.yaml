check: {listen: "127.0.0.1:8081"}
store:
  redis: redis://127.0.0.1:7001
  shards: 3
rules:
  - {name: everyone, limit: 100/m}
