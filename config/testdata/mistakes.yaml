kafka:
  addrs: localhost:9092
  sasl: {mechanism: plain, user: billing, password: hunter2}
group: billing
topics:
  orders:
    concurency: 256
    timeout: 30
  refunds:
lifecycle:
  grace: 10s
  drain: 20s
