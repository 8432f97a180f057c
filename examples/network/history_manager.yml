aggregation_schedule: {minute: "*/10"}
datapoint_cleaning_schedule: {minute: "5,35"}
snapshot_cleaning:
  schedule: {minute: 20}
  older_than: 3d
datapoint_archivation:
  schedule: {hour: 3, timezone: Europe/Vienna}
  older_than: 14d
  archive_dir: .kalends/datapoints         # on the server
