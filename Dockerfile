FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /out/countersign ./cmd/countersign && mkdir /out/data

# It has root certificates and no shell. To run MCP servers as commands, copy the binary into an image that has them.
FROM gcr.io/distroless/static-debian13:nonroot
COPY --from=build /out/countersign /usr/local/bin/countersign
COPY --from=build --chown=nonroot:nonroot /out/data /data
WORKDIR /data
VOLUME /data
ENV COUNTERSIGN_LISTEN=:7420 COUNTERSIGN_TRAIL_KEY=/data/trail.key
EXPOSE 7420
ENTRYPOINT ["/usr/local/bin/countersign"]
CMD ["serve"]
