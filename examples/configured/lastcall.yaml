kafka:
  addrs: ${KAFKA_ADDRS}

group: billing

defaults:
  timeout: 20s
  retry: {attempts: 8, max_backoff: 2m}

topics:
  orders:
    concurrency: 256
  receipts:
    ordering: none
    rate: 50
    retry: {durable: true, backoff: 1m, max_backoff: 1h}
  clicks:
    batch: {size: 1000}

lifecycle:
  grace: 45s
  pre_stop: 0s
  drain: 20s
  probe_addr: ":8081"
