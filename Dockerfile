# Three images from one build:  docker build --target NAME -t NAME:0.1.0 .
FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends nftables
WORKDIR /src
COPY . .
RUN cargo build --locked --release --bin picket-sidecar -p picket-sidecar \
 && cargo build --locked --release --bin picket -p picket \
 && scripts/rootfs /images/picket target/release/picket \
 && scripts/rootfs /images/picket-sidecar target/release/picket-sidecar \
 && scripts/rootfs /images/picket-lock /usr/sbin/nft

FROM scratch AS picket-sidecar
COPY --from=build /images/picket-sidecar /
USER 7410:7410
ENTRYPOINT ["/bin/picket-sidecar"]

# A locked pod runs it once, as root with NET_ADMIN alone.
FROM scratch AS picket-lock
COPY --from=build /images/picket-lock /
USER 7410:7410
ENTRYPOINT ["/bin/nft"]

FROM scratch AS picket
COPY --from=build /images/picket /
USER 7411:7411
ENTRYPOINT ["/bin/picket"]
