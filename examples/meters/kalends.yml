time_zone: Europe/Vienna

archives:
  meters:
    columns: {power: number, energy: number, mode: text}
    import: {entity_column: meter, label_column: [city]}

rollups:
  meters_hourly:
    source: meters
    bucket: 1h
    aggregations:
      power: [avg, min, max, p95]
      energy: [increase]      # a counter: kWh since the meter was fitted
      mode: [count, last]
    computed:
      spread: power_max - power_min

  # A rollup of a rollup inherits its aggregations.
  meters_daily: {source: meters_hourly, bucket: day}
  meters_monthly: {source: meters_daily, bucket: month}
