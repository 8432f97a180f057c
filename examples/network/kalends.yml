rollups:
  host_traffic_hourly:
    source: host_traffic
    bucket: 1h
    aggregations:
      bytes_in: [sum, max]
      bytes_out: [sum, max]
