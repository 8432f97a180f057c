creation_rate: {minute: "*/15"}
