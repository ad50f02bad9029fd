scheduler:
  service: billing
  jobs:
    close-day: {schedule: "30 2 * * *", attempts: 3}
