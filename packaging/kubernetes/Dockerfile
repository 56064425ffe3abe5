# From the project's root: docker build -f packaging/kubernetes/Dockerfile -t wattshed:0.1.0 .
FROM debian:bookworm-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends make
COPY . /src
RUN make -C /src deb BUILD=/build

FROM debian:bookworm-slim
COPY --from=build /src/dist/*.deb /tmp/
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates /tmp/*.deb \
    && rm -r /var/lib/apt/lists /tmp/*.deb
CMD ["wattshedd"]
