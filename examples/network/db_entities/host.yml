entity:
  id: host
  name: Host
  id_data_type: ipv4
  snapshot: true
attribs:
  hostname:
    name: Host name
    type: plain
    data_type: string
    editable: true
  open_ports:
    name: Open ports
    description: What the scanner found listening.
    type: observations
    data_type: int
    multi_value: true
    history_params: {post_validity: 10m}   # add max_age: 30d to forget old ones
  os:
    name: Operating system
    description: A guess from the host's traffic.
    type: observations
    data_type: category<string; linux, windows, macos>
    confidence: true
    history_params: {pre_validity: 5m, post_validity: 1h}
  traffic:
    name: Traffic
    type: timeseries
    timeseries_type: regular
    timeseries_params: {time_step: 5m, max_age: 7d}
    series:
      bytes_in: {data_type: int64}
      bytes_out: {data_type: int64}
    archive: host_traffic                  # so that the rollup outlives max_age
