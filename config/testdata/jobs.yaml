scheduler:
  service: billing
  jobs:
    close-day: {schedule: "30 2 * * *", retries: 3}
