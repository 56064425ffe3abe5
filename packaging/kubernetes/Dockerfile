# From the project's root: docker build -f packaging/kubernetes/Dockerfile -t wattshed:0.1.0 .
FROM debian:bookworm-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends make
COPY . /src
RUN make -C /src BUILD=/build

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends \
        libevent-core-2.1-7 libevent-extra-2.1-7 libinih1 libjansson4 libkissfft-float131 libnats3.4 \
    && rm -r /var/lib/apt/lists
COPY --from=build /build/wattshed /build/wattshedd /usr/local/sbin/
CMD ["wattshedd"]
