# From the top of the source tree: docker build -f docs/deploy/Dockerfile -t ringprof .
FROM debian:12 AS build
COPY . /src
WORKDIR /src
RUN tools/install-packages build
RUN meson setup /build --prefix=/usr/local --libdir=lib -Dtests=disabled && meson install -C /build

FROM debian:12-slim
RUN apt-get update && apt-get install -y --no-install-recommends \
        ca-certificates libcurl4 libdw1 libelf1 libjansson4 liblzma5 libnng1 libprotobuf-c1 \
        liburcu8 libxxhash0 libzstd1 zlib1g \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /usr/local /usr/local
RUN ldconfig && install -d -o 4040 -g 4040 -m 3777 /rings \
    && install -d -o 4040 -g 4040 -m 700 /var/spool/ringprof
USER 4040:4040
ENTRYPOINT ["ringprof-exporter", "--dir", "/rings"]
CMD ["--spool", "/var/spool/ringprof"]
