FROM golang:1.26 AS build
WORKDIR /src
COPY . .
# nodev leaves out the Temporal server that "kalends dev" embeds.
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 go build -tags nodev -trimpath -ldflags=-s -o /kalends .

FROM alpine:3.22
RUN adduser -D -u 10001 -h /data kalends
COPY --from=build /kalends /usr/local/bin/kalends
USER 10001
# Relative folders in the configuration, such as those of cold storage, lie here.
WORKDIR /data
# Any address but loopback needs KALENDS_TOKEN.
ENV KALENDS_LISTEN=:8470 KALENDS_LOG_FORMAT=json
EXPOSE 8470
HEALTHCHECK CMD ["wget", "-q", "-O", "/dev/null", "http://127.0.0.1:8470/readyz"]
ENTRYPOINT ["kalends"]
CMD ["serve"]
