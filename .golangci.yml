version: "2"

run:
  tests: true
  relative-path-mode: cfg

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nolintlint
    - revive
    - rowserrcheck
    - sqlclosecheck
    - unconvert
    - unparam
    - usetesting

  settings:
    depguard:
      rules:
        ack:
          list-mode: strict
          files: ["${config-path}/ack/*.go", "!$test"]
          allow: [$gostd]
        consumer:
          files: ["${config-path}/consumer/*.go", "!$test"]
          deny:
            - pkg: github.com/IBM/sarama
              desc: &adapter broker clients belong in an adapter package
            - pkg: github.com/twmb/franz-go
              desc: *adapter
            - pkg: github.com/segmentio/kafka-go
              desc: *adapter
            - pkg: github.com/confluentinc/confluent-kafka-go
              desc: *adapter
            - pkg: github.com/apache/rocketmq-client
              desc: *adapter
        lifecycle:
          files: ["${config-path}/lifecycle/**", "!$test"]
          deny:
            - pkg: github.com/lastcall/lastcall/consumer
              desc: &independent lifecycle must not depend on what it runs
            - pkg: github.com/lastcall/lastcall/scheduler
              desc: *independent
            - pkg: github.com/lastcall/lastcall/lock
              desc: *independent
        config:
          files: ["${config-path}/config/**", "!$test"]
          deny:
            - pkg: github.com/lastcall/lastcall/consumer/
              desc: &linked programs hand config the adapters that they link
            - pkg: github.com/lastcall/lastcall/lock/
              desc: *linked
            - pkg: github.com/IBM/sarama
              desc: *linked
            - pkg: github.com/apache/rocketmq-client
              desc: *linked
        library:
          files:
            - "!$test"
            # Programs and test rigs, which users never link.
            - "!${config-path}/cmd/**"
            - "!${config-path}/examples/**"
            - "!${config-path}/internal/demo/**"
            - "!${config-path}/integration/**"
            - "!${config-path}/bench/**"
          deny:
            - pkg: github.com/lastcall/lastcall/config
              desc: only programs import config
            - pkg: github.com/jackc/pgx
              desc: &driver users choose their own SQL driver
            - pkg: github.com/lib/pq
              desc: *driver
            - pkg: github.com/go-sql-driver/mysql
              desc: *driver
            - pkg: github.com/mattn/go-sqlite3
              desc: *driver
            - pkg: modernc.org/sqlite
              desc: *driver
            - pkg: github.com/twmb/franz-go/pkg/kfake
              desc: &rig test servers stay out of users' binaries
            - pkg: github.com/testcontainers
              desc: *rig
        redis:
          files:
            - "!$test"
            - "!${config-path}/lock/redislock/**"
            # Programs and test rigs must make the client that redislock takes.
            - "!${config-path}/cmd/**"
            - "!${config-path}/examples/**"
            - "!${config-path}/internal/demo/**"
            - "!${config-path}/integration/**"
            - "!${config-path}/bench/**"
          deny:
            - pkg: github.com/redis/go-redis
              desc: &redis only users of lock/redislock should link a Redis client
            - pkg: github.com/go-redis/redis
              desc: *redis
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      # Revive's defaults, less unused-parameter: an unused parameter's name
      # still documents the signature, and unparam finds the needless ones.
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,*testing.B,testing.TB" # Test helpers take t first.
        - name: context-keys-type
        - name: dot-imports
        - name: empty-block
        - name: error-naming
        - name: error-return
        - name: error-strings
        - name: errorf
        - name: exported
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: redefines-builtin-id
        - name: superfluous-else
        - name: time-naming
        - name: unexported-return
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming

  exclusions:
    presets:
      # Errors from Close, Flush and printing seldom leave anything to do.
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports

issues:
  # Show every finding.
  max-issues-per-linter: 0
  max-same-issues: 0
