gateway:
  upstream: http://127.0.0.1:3000

rules:
  - name: reports                     # eight at a time, whoever asks
    match: GET /report
    key: global
    concurrency: {max: 8, queue: 32, wait: 2s}

  - name: own-reports                 # and no client takes them all
    match: GET /report
    concurrency: {max: 2}
    limit: 30/m
